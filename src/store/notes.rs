//! The server's one subscription. Notes only speed things up, so a gap in it is harmless.

use std::{sync::Arc, time::Duration};

use futures_util::StreamExt;
use redis::RedisResult;
use tokio::time::{Instant, sleep, timeout};

use super::Store;
use crate::{
    redis::{Route, TIMEOUT},
    script::{EVERYONE, Note, NoteKind, unpack_all},
};

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_millis(400);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

impl Store {
    pub(super) async fn follow_notes(self: Arc<Self>) {
        let mut delay = FIRST_DELAY;
        loop {
            // In a Cluster, every node hears what any node publishes.
            if let Some(route) = self.any_route() {
                delay = match self.listen_at(&route).await {
                    Ok(()) => FIRST_DELAY,
                    Err(error) => {
                        tracing::debug!(%error, "cannot subscribe to Redis");
                        LONGEST_DELAY.min(2 * delay)
                    }
                };
            }
            sleep(delay).await;
        }
    }

    async fn listen_at(&self, route: &Route) -> RedisResult<()> {
        let (node, channels) =
            (&route.node, [EVERYONE, self.server.0].map(|to| format!("{}{to}", self.channels)));
        let messages = timeout(TIMEOUT, node.transport.subscribe(&node.address, &channels)).await;
        let messages = messages.map_err(std::io::Error::from)??;
        (0..self.shards()).for_each(|index| self.tell(index, |shard| shard.catch_up(Instant::now())));
        let primary_changes = async {
            while self.any_route().is_none_or(|current| current.same_primary(route)) {
                sleep(CHECK_INTERVAL).await;
            }
        };
        let mut messages = std::pin::pin!(messages.take_until(primary_changes));
        while let Some(message) = messages.next().await {
            for note in unpack_all::<Note>(&message).unwrap_or_default() {
                let index = match note.kind {
                    NoteKind::Survey | NoteKind::Activity => {
                        self.hear_survey(note, node);
                        continue;
                    }
                    NoteKind::Roster => Some(note.number as usize),
                    _ => note.name().map(|name| self.shard_of(&name)),
                };
                index
                    .into_iter()
                    .for_each(|index| self.tell(index, |shard| shard.hear(&note, Instant::now())));
            }
        }
        Ok(())
    }
}
