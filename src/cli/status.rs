use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Args;
use serde_json::{Value, json};

use super::{
    connect::{Connection, answer},
    output::{print, print_json, printable, rough, span, table, word},
};
use crate::{
    Client, Error,
    proto::{GetStatusRequest, GetStatusResponse, Server, admin_service_client::AdminServiceClient},
};

pub const SERVER_COLUMNS: [&str; 7] =
    ["SERVER", "STATE", "HOST", "VERSION", "LAST CONTACT", "LEASES", "REACH"];

/// Show Redis, the shards, any pause and every server. It works during a pause and an outage
#[derive(Args)]
#[command(
    after_help = "Example:\n  lockside status --json | jq -r '.servers[] | select(.state == \"missing\") | .id'"
)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn get_status(client: &Client) -> Result<GetStatusResponse, Error> {
    answer(client, AdminServiceClient::new(client.channel()).get_status(GetStatusRequest {})).await
}

fn awaited(status: &GetStatusResponse) -> impl Iterator<Item = &str> {
    status.servers.iter().filter(|server| server.awaited).map(|server| server.id.as_str())
}

pub fn pause_in_short(status: &GetStatusResponse) -> Option<String> {
    let (pause, up_to) = (status.pause.as_ref()?, |left| rough(span(left) + Duration::from_millis(999)));
    let mut names: Vec<_> = awaited(status).take(4).collect();
    names.get_mut(3).into_iter().for_each(|last| *last = "more");
    let whom = if names.is_empty() { "servers that it may not know of".into() } else { names.join(", ") };
    Some(match span(pause.left).is_zero() && status.paused_shards == 0 {
        true => format!(
            "callers with long ttls wait up to {} more for {whom}, because {}",
            up_to(pause.long_wait_left),
            pause.explanation
        ),
        false => format!(
            "grants are paused for up to {} more, awaiting {whom}, because {}",
            up_to(pause.left),
            pause.explanation
        ),
    })
}

pub fn shards_in_short(status: &GetStatusResponse) -> String {
    format!("{} open, {} paused, {} down", status.open_shards, status.paused_shards, status.down_shards)
}

pub fn server_row(status: &GetStatusResponse, server: &Server) -> [String; 7] {
    let notes = [
        (server.id == status.server_id, " (this one)"),
        (server.forgotten, " (forgotten)"),
        (server.awaited, " (awaited)"),
    ];
    [
        server.id.clone(),
        notes
            .iter()
            .filter(|(is_so, _)| *is_so)
            .fold(word(server.state().as_str_name()), |state, (_, note)| state + note),
        server.host.clone(),
        server.version.clone(),
        server.last_contact.map_or("unknown".into(), |silence| format!("{} ago", rough(span(Some(silence))))),
        server.last_contact.map_or("unknown".into(), |_| server.leases.to_string()),
        rough(span(server.reach)),
    ]
}

fn text(status: &GetStatusResponse) -> String {
    let primary = |(address, shards): (&String, &i32)| {
        if *shards > 1 { format!("{address} ({shards} shards)") } else { address.clone() }
    };
    let primaries: Vec<_> = status.primaries.iter().map(primary).collect();
    let mut lines = vec![
        format!("Redis:     {}, namespace {}", status.topology, status.namespace),
        format!("Primaries: {}", if primaries.is_empty() { "none".into() } else { primaries.join(", ") }),
        format!("Shards:    {}", shards_in_short(status)),
    ];
    lines.extend(pause_in_short(status).map(|pause| format!("Pause:     {pause}")));
    lines.extend(status.troubles.iter().map(|trouble| format!("Trouble:   {trouble}")));
    let lines: Vec<_> = lines.iter().map(|line| printable(line)).collect();
    format!(
        "{}\n\n{}",
        lines.join("\n"),
        table(SERVER_COLUMNS, status.servers.iter().map(|server| server_row(status, server)))
    )
}

fn as_json(status: &GetStatusResponse) -> Value {
    let seconds = |given: Option<prost_types::Duration>| given.map(|given| span(Some(given)).as_secs_f64());
    let servers = status.servers.iter().map(|server| {
        json!({
            "id": server.id, "state": word(server.state().as_str_name()), "host": server.host, "version": server.version,
            "last_contact_seconds": seconds(server.last_contact), "leases": server.leases,
            "grace_seconds": seconds(server.grace), "reach_seconds": seconds(server.reach),
            "awaited": server.awaited, "forgotten": server.forgotten,
        })
    });
    let pause = status.pause.as_ref().map(|pause| {
        json!({
            "cause": pause.cause, "explanation": pause.explanation, "awaits": awaited(status).collect::<Value>(),
            "left_seconds": seconds(pause.left), "long_wait_left_seconds": seconds(pause.long_wait_left),
        })
    });
    json!({
        "server_id": status.server_id, "namespace": status.namespace, "topology": status.topology, "primaries": status.primaries,
        "shards": { "open": status.open_shards, "paused": status.paused_shards, "down": status.down_shards },
        "pause": pause, "servers": servers.collect::<Value>(), "troubles": status.troubles,
    })
}

impl Status {
    pub async fn run(self) -> Result<ExitCode> {
        let status = get_status(&self.connection.client()?).await?;
        if self.json { print_json(&as_json(&status)) } else { print(text(&status)) }?;
        Ok(ExitCode::SUCCESS)
    }
}
