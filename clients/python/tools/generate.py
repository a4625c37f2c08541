"""Writes the message classes of the protos in one folder to another.

protoc's own Python files register themselves in protobuf's global pool, where they would collide
with a user's stubs of the same protos, and demand a runtime as new as that protoc. So only its
descriptors and type stubs are used.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

FILES = ["lockside/v1/lock.proto", "lockside/v1/pipeline.proto"]
HEADER = "# Written by the script `generate`. Do not edit.\n"
BYTES_PER_LINE = 64


def module(file: FileDescriptorProto) -> str:
    file.ClearField("options")  # They concern other languages.
    data = file.SerializeToString(deterministic=True)
    lines = [HEADER, "from lockside._proto import load\n"]
    for name in file.dependency:
        if name in FILES:
            lines.append(f"from lockside._proto import {Path(name).stem}_pb2\n")
    lines.append("\nglobals().update(load(\n")
    for start in range(0, len(data), BYTES_PER_LINE):
        lines.append(f"    {data[start : start + BYTES_PER_LINE]!r}\n")
    return "".join([*lines, "))\n"])


def main(protos: str, target: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        descriptors = Path(folder, "descriptors")
        outputs = [f"--descriptor_set_out={descriptors}", f"--pyi_out={folder}"]
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{protos}"]
        subprocess.run([*protoc, *outputs, *FILES], check=True)
        for file in FileDescriptorSet.FromString(descriptors.read_bytes()).file:
            stem = f"{Path(file.name).stem}_pb2"
            types = Path(folder, file.name).with_name(f"{stem}.pyi").read_text()
            types = types.replace("from lockside.v1 import", "from lockside._proto import")
            Path(target, f"{stem}.pyi").write_text(HEADER + types)
            Path(target, f"{stem}.py").write_text(module(file))


if __name__ == "__main__":
    main(*sys.argv[1:])
