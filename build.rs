//! Generates the gRPC code without protoc, keeps the descriptors for reflection, and lists the Lua modules.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=proto");
    println!("cargo:rerun-if-changed=lua");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("lua_modules.rs"), format!("&[{}]", lua_modules(Path::new("lua"))?))?;

    let files = ["lockside/v1/lock.proto", "lockside/v1/pipeline.proto", "lockside/v1/admin.proto"];
    let descriptors = protox::compile(files, ["proto"])?;
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .build_server(env::var_os("CARGO_FEATURE_SERVER").is_some())
        .build_transport(false)
        .btree_map(".")
        .compile_fds(descriptors)?;
    Ok(())
}

/// A pair of name and source for each file, as Rust code.
fn lua_modules(folder: &Path) -> Result<String, Box<dyn Error>> {
    let mut code = String::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            code += &lua_modules(&path)?;
        } else if path.extension().is_some_and(|extension| extension == "lua") {
            let name = path.strip_prefix("lua")?.with_extension("");
            code += &format!("({name:?}, {:?}),\n", fs::read_to_string(&path)?);
        }
    }
    Ok(code)
}
