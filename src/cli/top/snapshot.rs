//! One reading of the status and the activity, as rows of text.

use std::time::Duration;

use crate::{
    Client, Error,
    cli::{
        connect::answer,
        output::{printable, rough, span, table},
        status::{SERVER_COLUMNS, get_status, pause_in_short, server_row, shards_in_short},
    },
    proto::{
        GetActivityRequest, GetActivityResponse, GetStatusResponse, admin_service_client::AdminServiceClient,
    },
};

pub struct Snapshot {
    pub status: GetStatusResponse,
    pub activity: GetActivityResponse,
}

/// Each row starts with a lock's name.
pub struct List {
    pub title: &'static str,
    pub header: [&'static str; 3],
    pub rows: Vec<[String; 3]>,
}

pub fn brief(span: Duration) -> String {
    if span.is_zero() || span >= Duration::from_secs(10) { rough(span) } else { format!("{span:.1?}") }
}

impl Snapshot {
    pub async fn take(client: &Client, prefix: &str) -> Result<Self, Error> {
        let (mut admin, request) =
            (AdminServiceClient::new(client.channel()), GetActivityRequest { prefix: prefix.into() });
        let (status, activity) =
            tokio::try_join!(get_status(client), answer(client, admin.get_activity(request)))?;
        Ok(Self { status, activity })
    }

    pub fn lists(&self) -> [List; 3] {
        let GetActivityResponse { contended, hot, longest_held, .. } = &self.activity;
        let contended = contended.iter().map(|lock| {
            let held =
                longest_held.iter().find(|hold| hold.name == lock.name).map(|hold| brief(span(hold.held)));
            [lock.name.clone(), lock.waiter_count.to_string(), held.unwrap_or_default()]
        });
        let held =
            longest_held.iter().map(|hold| [hold.name.clone(), brief(span(hold.held)), hold.owner.clone()]);
        let hot = hot.iter().map(|lock| {
            let peak = if lock.peak_minutes_ago == 0 {
                "now".into()
            } else {
                format!("{}m ago", lock.peak_minutes_ago)
            };
            [lock.name.clone(), format!("{} in {}", brief(span(lock.waited)), lock.waits), peak]
        });
        [
            List {
                title: "Most contended",
                header: ["LOCK", "WAITING", "HELD FOR"],
                rows: contended.collect(),
            },
            List { title: "Longest held", header: ["LOCK", "HELD FOR", "HOLDER"], rows: held.collect() },
            List {
                title: "Hot in the last 30 minutes",
                header: ["LOCK", "WAITED, CALLS", "WORST"],
                rows: hot.collect(),
            },
        ]
    }

    /// Why the lists may not be true.
    pub fn warning(&self) -> Option<String> {
        match self.status.down_shards + self.status.blackout_shards {
            0 => pause_in_short(&self.status),
            _ => Some(format!(
                "Redis cannot be reached, so this is what one server last knew. Shards: {}",
                shards_in_short(&self.status)
            )),
        }
    }

    pub fn text(&self) -> String {
        let lists = self
            .lists()
            .map(|list| format!("{}\n{}\n\n", list.title, table(list.header, list.rows.into_iter())));
        let warning = self.warning().map(|warning| format!("{}\n\n", printable(&warning)));
        warning.unwrap_or_default()
            + &lists.concat()
            + &table(
                SERVER_COLUMNS,
                self.status.servers.iter().map(|server| server_row(&self.status, server)),
            )
    }
}
