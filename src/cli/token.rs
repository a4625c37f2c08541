use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use super::output::print;
use crate::grpc::auth::hash_token;

/// Make a bearer token, and the line for it in the auth file
#[derive(Args)]
#[command(after_help = "Example:\n  lockside token")]
pub struct Token {}

impl Token {
    pub fn run(self) -> Result<ExitCode> {
        let token = hex::encode(rand::random::<[u8; 24]>());
        print(format!("For the client:     LOCKSIDE_TOKEN={token}"))?;
        print(format!("For the auth file:  token_sha256 = \"{}\"", hex::encode(hash_token(&token))))?;
        Ok(ExitCode::SUCCESS)
    }
}
