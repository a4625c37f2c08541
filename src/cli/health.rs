use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{
    connect::{Connection, answer},
    exit::UNAVAILABLE,
    output::{print, print_json},
};
use crate::proto::lock_service_server::SERVICE_NAME;

/// Exit 0 if the server is ready to grant locks
#[derive(Args)]
#[command(after_help = "Example:\n  until lockside health; do sleep 1; done")]
pub struct Health {
    /// Only check that it is alive, whatever Redis does
    #[arg(long)]
    live: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Health {
    pub async fn run(self) -> Result<ExitCode> {
        let request = HealthCheckRequest { service: if self.live { "" } else { SERVICE_NAME }.into() };
        let status =
            answer(HealthClient::new(self.connection.client()?.channel()).check(request)).await?.status();
        match status {
            _ if self.json => print_json(&json!({ "status": status.as_str_name() })),
            ServingStatus::Serving => print("SERVING"),
            _ => print("NOT_SERVING: it is starting, stopping or cut off from Redis; its log says which"),
        }?;
        Ok(if status == ServingStatus::Serving { ExitCode::SUCCESS } else { UNAVAILABLE.into() })
    }
}
