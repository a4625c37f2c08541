//! Gets one batch to a shard's vouched primary, and its reply back.

use std::{sync::Arc, time::Duration};

use redis::{ErrorKind, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::time::Instant;

use super::{
    Context, Moment, script,
    topology::{Address, Route, TIMEOUT, Trouble, VOUCH},
    wire::{Batch, Header, Outcome, Reply},
};

/// The time for servers to restore their leases, beyond the grace and the last vouch.
const RESTORE_MARGIN: Duration = Duration::from_secs(1);
const MAX_REDIRECTIONS: usize = 2;

pub(super) struct Link {
    context: Arc<Context>,
    shard: usize,
    key: String,
    sequence: u64,
    pub epoch: u64,
    last_token: u64,
    /// Pinned to the last reply, so it never overstates Redis's clock.
    clock: Moment,
}

pub(super) struct LinkError {
    pub reason: String,
    /// Whether Redis may have run the batch, or may yet.
    pub sent: bool,
    pub timed_out: bool,
}

impl LinkError {
    fn after_sending(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), sent: true, timed_out: false }
    }
}

impl Link {
    pub fn new(context: Arc<Context>, shard: usize, key: String) -> Self {
        let clock = Moment { at: Instant::now(), redis_us: 0 };
        Self { context, shard, key, sequence: 0, epoch: 0, last_token: 0, clock }
    }

    pub fn route(&self) -> Option<Route> {
        self.context.topology.view().route(self.shard, Instant::now()).cloned()
    }

    /// The reply, and when its batch was sent.
    pub async fn exchange(&mut self, batch: &Batch, present: bool) -> Result<(Reply, Instant), LinkError> {
        let Some(owner) = self.route() else {
            let trouble = self.context.topology.view().trouble.clone();
            let reason = trouble.unwrap_or_else(|| "no poll has named a primary in time".into());
            return Err(LinkError { reason, sent: false, timed_out: false });
        };
        let (mut target, mut asking) = (owner.clone(), false);
        for _ in 0..=MAX_REDIRECTIONS {
            let sent = Instant::now();
            let error = match self.run(&target, asking, batch, present).await {
                Ok(value) => return self.accept(value, &owner, &target).map(|reply| (reply, sent)),
                Err(error) => error,
            };
            asking = error.kind() == ErrorKind::Server(ServerErrorKind::Ask);
            let Some(next) = self.redirection(&error, &target) else {
                let timed_out = error.is_timeout();
                return Err(LinkError {
                    timed_out,
                    ..LinkError::after_sending(Trouble::at(&target.node.address, error))
                });
            };
            target = Route { vouched_at: next.vouched_at.min(owner.vouched_at), ..next };
        }
        Err(LinkError::after_sending("the Cluster's nodes disagree on who has the slot"))
    }

    fn redirection(&self, error: &RedisError, from: &Route) -> Option<Route> {
        let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
        let host = match (host, &from.node.address) {
            ("", Address::Tcp(same_host, _)) => same_host,
            _ => host.trim_matches(['[', ']']),
        };
        let address = Address::Tcp(host.into(), port.parse().ok()?);
        self.context.topology.view().primary_at(&address, Instant::now()).cloned()
    }

    async fn run(&mut self, route: &Route, asking: bool, batch: &Batch, present: bool) -> RedisResult<Value> {
        self.sequence += 1;
        let Context { settings, server, channels, .. } = &*self.context;
        // A plain URL may have led to another primary and back, and a new server cannot know. A move
        // that outlasted that primary's pause has left this one silent for the pause less a vouch.
        let may_have_missed_a_move = self.epoch == 0 && !route.replid.is_empty();
        let header = Header {
            server: *server,
            sequence: self.sequence,
            epoch: self.epoch,
            deadline_us: self.clock.redis(Instant::now() + TIMEOUT),
            vouched_at_us: self.clock.redis(route.vouched_at),
            token_floor: self.last_token,
            pause: settings.grace + VOUCH + RESTORE_MARGIN,
            silence: if may_have_missed_a_move { settings.grace + RESTORE_MARGIN } else { Duration::ZERO },
            present,
            new_redis: settings.new_redis && self.epoch == 0,
            replid: &route.replid,
            term: &route.term,
            channels,
        };
        match route.node.send(&batch.command("EVALSHA", &script::SHA, &self.key, &header), asking).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                route.node.send(&batch.command("EVAL", &script::SOURCE, &self.key, &header), asking).await
            }
            result => result,
        }
    }

    /// A reply counts only if its sender is still vouched for now that it has arrived.
    fn accept(&mut self, value: Value, owner: &Route, target: &Route) -> Result<Reply, LinkError> {
        let reply = match Outcome::parse(value) {
            Some(Outcome::Reply(reply)) => reply,
            Some(Outcome::Refused(refusal)) => {
                target.node.drop_connections();
                return Err(LinkError::after_sending(format!("Redis at {}: {refusal}", target.node.address)));
            }
            None => return Err(LinkError::after_sending("Redis sent a reply that is not the script's")),
        };
        let (now, view) = (Instant::now(), self.context.topology.view());
        let is_owner =
            |route: &Route| view.route(self.shard, now).is_some_and(|named| named.same_primary(route));
        if !(is_owner(target) || is_owner(owner) && view.primary_at(&target.node.address, now).is_some()) {
            return Err(LinkError::after_sending("the primary was no longer vouched for when it answered"));
        }
        self.clock = Moment { at: now, redis_us: reply.now_us };
        self.last_token = self.last_token.max(reply.last_token);
        Ok(reply)
    }
}
