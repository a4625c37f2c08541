//! The server's one subscription. Notes only speed things up, so a gap in it is harmless.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use redis::{RedisResult, Value};
use tokio::time::{Instant, sleep, timeout};

use super::{
    Notice, Store,
    topology::{Route, TIMEOUT},
    wire::{Note, NoteKind},
};

const RECONNECT_DELAY: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Store {
    pub(super) async fn follow_notes(self: Arc<Self>) {
        loop {
            // In a Cluster, every node hears what any node publishes.
            if let Some(route) = self.any_route()
                && let Err(error) = self.listen_at(&route).await
            {
                tracing::debug!(%error, "the subscription to Redis ended");
            }
            sleep(RECONNECT_DELAY).await;
        }
    }

    fn any_route(&self) -> Option<Route> {
        self.context.topology.view().any_route(Instant::now()).cloned()
    }

    async fn listen_at(&self, route: &Route) -> RedisResult<()> {
        let channels = [0, self.context.server].map(|to| format!("{}{to}", self.context.channels));
        let subscribe = async {
            let mut pubsub = route.node.dialer.client(&route.node.address)?.get_async_pubsub().await?;
            pubsub.subscribe(&channels).await?;
            RedisResult::Ok(pubsub.split())
        };
        let (mut requests, messages) = timeout(TIMEOUT, subscribe).await.map_err(std::io::Error::from)??;
        let listen = messages.for_each(|message| {
            Note::parse_all(message.get_payload_bytes())
                .into_iter()
                .flatten()
                .for_each(|note| self.hear(note));
            std::future::ready(())
        });
        let check = async {
            while self.any_route().is_none_or(|current| current.same_primary(route)) {
                sleep(CHECK_INTERVAL).await;
                timeout(TIMEOUT, requests.ping::<Value>()).await.map_err(std::io::Error::from)??;
            }
            Ok(())
        };
        tokio::select! {
            () = listen => Ok(()),
            result = check => result,
        }
    }

    fn hear(&self, Note { name, kind }: Note) {
        match kind {
            NoteKind::Wake { attempt, after } => {
                self.context.listener.hear(Notice::Wake { name, attempt, after })
            }
            NoteKind::Changed => self.context.listener.hear(Notice::Changed(name)),
            NoteKind::Ended(record) => {
                if let Some(inbox) = self.inbox_of(&name) {
                    inbox.note_ending(record);
                }
            }
            // A grant counts only in the reply of a vouched primary.
            NoteKind::Granted { .. } => {}
        }
    }
}
