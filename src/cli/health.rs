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
    output::{print, print_json, printable},
    status::{get_status, pause_in_short},
};
use crate::proto::lock_service_server::SERVICE_NAME;

/// Exit 0 if the server has begun to grant locks and can reach Redis. A later pause, in which
/// holders can still renew, is mentioned but is no failure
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
        let client = self.connection.client()?;
        let status = answer(&client, HealthClient::new(client.channel()).check(request)).await?.status();
        // Health needs no credentials, so it must do without the pause if they are lacking.
        let details = if self.live { None } else { get_status(&client).await.ok() };
        let pause = details.as_ref().and_then(pause_in_short);
        match (status, &pause) {
            _ if self.json => print_json(&json!({ "status": status.as_str_name(), "pause": pause })),
            (ServingStatus::Serving, None) => print("SERVING"),
            (status, Some(pause)) => print(format!("{}: {}", status.as_str_name(), printable(pause))),
            _ => print(
                "NOT_SERVING: it is starting, stopping or cut off from Redis; `lockside status` says which",
            ),
        }?;
        Ok(if status == ServingStatus::Serving { ExitCode::SUCCESS } else { UNAVAILABLE.into() })
    }
}
