//! Counts and times each call, also one that is dropped halfway.

use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};
use tokio::time::Instant;

use crate::{
    metrics::Metrics,
    model::{Error, Result},
};

pub struct Method {
    name: &'static str,
    succeeded: Counter,
    outcomes: Family<[(&'static str, &'static str); 2], Counter>,
    seconds: Histogram,
}

macro_rules! tallies {
    ($($field:ident: $name:literal),*) => {
        pub struct Tallies { $(pub $field: Method),* }

        impl Tallies {
            pub fn new(metrics: &Metrics) -> Self {
                Self { $($field: Method::new($name, metrics)),* }
            }
        }
    };
}

tallies! {
    acquire: "Acquire", acquire_all: "AcquireAll", release: "Release", withdraw: "Withdraw", extend: "Extend",
    heartbeat: "Heartbeat", keep_alive: "KeepAlive", inspect: "Inspect", list: "List",
    watch: "Watch", revoke: "Revoke", get_info: "GetInfo", pipeline: "Pipeline",
    get_status: "GetStatus", get_activity: "GetActivity", forget: "Forget"
}

pub struct Tally<'a> {
    method: &'a Method,
    received: Instant,
    failure: Option<&'static str>,
}

impl Method {
    fn new(name: &'static str, metrics: &Metrics) -> Self {
        Self {
            name,
            succeeded: metrics.calls.get_or_create_owned(&[("method", name), ("outcome", "OK")]),
            outcomes: metrics.calls.clone(),
            seconds: metrics.call_seconds.get_or_create_owned(&[("method", name)]),
        }
    }

    pub fn start(&self, received: Instant) -> Tally<'_> {
        Tally { method: self, received, failure: Some(Error::Cancelled.reason()) }
    }
}

impl Tally<'_> {
    pub fn finish<T>(mut self, result: Result<T>) -> Result<T> {
        self.failure = result.as_ref().err().map(Error::reason);
        result
    }
}

impl Drop for Tally<'_> {
    fn drop(&mut self) {
        let Method { name, succeeded, outcomes, seconds } = self.method;
        match self.failure {
            None => succeeded.inc(),
            Some(reason) => outcomes.get_or_create(&[("method", name), ("outcome", reason)]).inc(),
        };
        seconds.observe(self.received.elapsed().as_secs_f64());
    }
}
