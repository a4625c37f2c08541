// Command generate writes the library's message types from the service's proto files.
//
// Go's protobuf runtime panics when two packages register the same file or message. The copies made
// here have a path and a package of their own, so a program may also link stubs of the originals.
// Neither name is sent over the wire.
package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

const folder = "lockside/goclient/"

var rename = strings.NewReplacer(
	"package lockside.v1;", "package lockside.goclient;",
	`import "lockside/v1/`, `import "`+folder,
	`"lockside/v1;locksidev1"`, `"lockside.example/lockside/internal/pb"`,
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate PROTO_FOLDER OUTPUT_FOLDER")
	}
	if err := generate(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func generate(protos, output string) error {
	read := func(path string) (io.ReadCloser, error) {
		text, err := os.ReadFile(filepath.Join(protos, "lockside/v1", strings.TrimPrefix(path, folder)))
		return io.NopCloser(strings.NewReader(rename.Replace(string(text)))), err
	}
	// Comments are left out, so that the output changes only with the API.
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: read})}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: []string{folder + "lock.proto", folder + "pipeline.proto"}}
	files, err := compiler.Compile(context.Background(), request.FileToGenerate...)
	if err != nil {
		return err
	}
	added := map[string]bool{}
	for _, file := range files {
		addWithImports(request, file, added)
	}
	plugin, err := protogen.Options{}.New(request)
	if err != nil {
		return err
	}
	for _, name := range request.FileToGenerate {
		gengo.GenerateFile(plugin, plugin.FilesByPath[name])
	}
	response := plugin.Response()
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	for _, file := range response.File {
		if err := os.WriteFile(filepath.Join(output, filepath.Base(file.GetName())), []byte(file.GetContent()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func addWithImports(request *pluginpb.CodeGeneratorRequest, file protoreflect.FileDescriptor, added map[string]bool) {
	if added[file.Path()] {
		return
	}
	added[file.Path()] = true
	for i := range file.Imports().Len() {
		addWithImports(request, file.Imports().Get(i).FileDescriptor, added)
	}
	request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
}
