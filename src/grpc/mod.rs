//! The API on the wire: protobuf in and out, statuses, and who may do what.

pub mod auth;
mod caller;
mod inbound;
mod lock_service;
mod outbound;
mod pipeline;
mod status;
mod tally;

use std::{pin::Pin, sync::Arc};

pub use caller::Peer;
use futures_util::Stream;
use tokio::sync::watch;
use tonic::Status;

use self::{auth::Policy, tally::Tallies};
use crate::{
    limits,
    lock::{Locks, Quota},
    model::{LeaseIds, Ttls},
};

type Responses<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// Both services. Cloning is cheap.
#[derive(Clone)]
pub struct Api(Arc<Core>);

pub struct Core {
    locks: Arc<Locks>,
    namespace: String,
    ttls: Ttls,
    ids: LeaseIds,
    /// Absent when everyone who can connect may do everything.
    policy: Option<watch::Receiver<Arc<Policy>>>,
    sessions: Quota,
    tallies: Tallies,
}

impl Api {
    pub fn new(
        locks: Arc<Locks>,
        namespace: String,
        ttls: Ttls,
        policy: Option<watch::Receiver<Arc<Policy>>>,
    ) -> Self {
        Self(Arc::new(Core {
            ids: LeaseIds::new(&namespace),
            sessions: Quota::new("Heartbeat and Pipeline streams on one server", limits::SESSIONS),
            tallies: Tallies::new(&locks.metrics),
            locks,
            namespace,
            ttls,
            policy,
        }))
    }
}

impl std::ops::Deref for Api {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.0
    }
}
