//! A command under `run` that takes the same lock again would wait for itself.

use serde::{Deserialize, Serialize};

use super::terms::Terms;
use crate::{Client, Error, Guard, Lock, proto::ExtendRequest};

const VARIABLE: &str = "LOCKSIDE_OUTER_LEASES";

/// A lock that a `run` around this process holds.
#[derive(Deserialize, Serialize)]
pub struct Outer {
    name: String,
    lease_id: String,
    is_exclusive: bool,
    #[serde(default)]
    is_shared: bool,
}

impl Outer {
    pub fn new(terms: &Terms, guard: &Guard) -> Self {
        Self {
            name: terms.name.clone(),
            lease_id: guard.lease_id().into(),
            is_exclusive: terms.is_exclusive(),
            is_shared: terms.is_shared(),
        }
    }

    pub fn all() -> Vec<Self> {
        std::env::var(VARIABLE).ok().and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default()
    }

    pub fn variable(all: &[Self]) -> (&'static str, String) {
        (VARIABLE, serde_json::to_string(all).unwrap_or_default())
    }
}

/// Makes `lock` a re-entry if a `run` around this process holds it.
pub async fn enter(client: &Client, terms: &Terms, lock: Lock, all: &[Outer]) -> Result<Lock, Error> {
    for outer in all.iter().rev().filter(|outer| outer.name == terms.name) {
        // The same name may be another lock, in another namespace or Redis. There the lease is unknown.
        let probe =
            ExtendRequest { lease_id: outer.lease_id.clone(), ttl: crate::limits::MIN_TTL.try_into().ok() };
        match client.stub().extend(probe).await.map_err(Error::from) {
            Err(Error::Lost | Error::Invalid(_)) => continue,
            _ if outer.is_exclusive && terms.is_exclusive() => return Ok(lock.within_lease(&outer.lease_id)),
            _ if terms.is_shared() && (outer.is_exclusive || outer.is_shared) => {
                return Ok(lock.within_lease(&outer.lease_id));
            }
            _ => {
                let message = "a `lockside run` around this one holds the same lock, so this would wait for itself: a semaphore cannot be re-entered, nor a shared lock as exclusive";
                return Err(Error::Invalid(message.into()));
            }
        }
    }
    Ok(lock)
}
