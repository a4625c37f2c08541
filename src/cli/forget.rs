use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;

use super::{
    connect::{Connection, answer},
    output::print,
};
use crate::proto::{ForgetRequest, admin_service_client::AdminServiceClient};

/// Declare a missing server and its clients dead, which ends its claims. If one of
/// them still works, a lock can have two holders
#[derive(Args)]
#[command(after_help = "Example:\n  lockside forget 3f09c2a41b7e5")]
pub struct Forget {
    /// The server's id, from `lockside status`
    #[arg(value_name = "SERVER")]
    server_id: String,
    #[command(flatten)]
    connection: Connection,
}

impl Forget {
    pub async fn run(self) -> Result<ExitCode> {
        let (client, request) = (self.connection.client()?, ForgetRequest { server_id: self.server_id });
        let response = answer(&client, AdminServiceClient::new(client.channel()).forget(request)).await?;
        ensure!(response.forgotten, "no server has that id; `lockside status` lists them");
        print("forgotten: once any pause is over, nobody waits for it")?;
        Ok(ExitCode::SUCCESS)
    }
}
