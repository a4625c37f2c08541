//! Asks many nodes at once, so that a poll is as quick as its majority.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use redis::RedisResult;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{Address, Node, Transport, Trouble, Voters};

/// How long a poll waits for further voters once a majority has answered.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(250);

/// The nodes that a topology has met, each with its pool.
pub struct Nodes {
    transport: Arc<dyn Transport>,
    known: BTreeMap<Address, Arc<Node>>,
}

impl Nodes {
    pub fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, known: BTreeMap::new() }
    }

    pub fn get(&mut self, address: &Address) -> Arc<Node> {
        let node = self.known.entry(address.clone());
        node.or_insert_with(|| Node::new(&self.transport, address.clone())).clone()
    }

    pub fn refuses_connections(&self, address: &Address) -> bool {
        self.known.get(address).is_some_and(|node| node.refuses_connections())
    }

    pub fn keep(&mut self, wanted: impl Fn(&Address) -> bool) {
        self.known.retain(|address, _| wanted(address));
    }
}

impl Voters {
    /// `nodes` may have addresses of voters that are gone for good, or two for one voter.
    pub(super) fn among(nodes: &[Arc<Node>], count: usize) -> Self {
        let silent: Vec<_> =
            nodes.iter().filter(|node| node.is_silent()).map(|node| node.address.clone()).collect();
        let lacking = count.saturating_sub(nodes.len() - silent.len());
        Self { count, silent: silent.into_iter().take(lacking).collect() }
    }
}

pub struct Ballot<T: 'static> {
    asking: JoinSet<Result<T, Trouble>>,
    /// The most telling failure so far.
    pub trouble: Option<Trouble>,
    /// Those that have refused a connection.
    pub refused: Vec<Address>,
    closes_at: Option<Instant>,
}

impl<T: Send> Ballot<T> {
    pub fn open<F>(nodes: impl Iterator<Item = Arc<Node>>, ask: impl Fn(Arc<Node>) -> F) -> Self
    where
        F: Future<Output = RedisResult<T>> + Send + 'static,
    {
        let asking = nodes.map(|node| {
            let address = node.address.clone();
            let answer = ask(node);
            async move { answer.await.map_err(|error| Trouble::at(&address, error)) }
        });
        Self { asking: asking.collect(), trouble: None, refused: Vec::new(), closes_at: None }
    }

    pub fn close_soon(&mut self) {
        self.closes_at.get_or_insert(Instant::now() + STRAGGLER_PATIENCE);
    }

    /// The next answer to arrive.
    pub async fn next(&mut self) -> Option<T> {
        loop {
            if let Some(answer) = self.next_or_failure().await? {
                return Some(answer);
            }
        }
    }

    /// The same, or `Some(None)` if a node has failed first.
    pub async fn next_or_failure(&mut self) -> Option<Option<T>> {
        let outcome = match self.closes_at {
            Some(deadline) => timeout_at(deadline, self.asking.join_next()).await.ok()??,
            None => self.asking.join_next().await?,
        };
        let trouble = match outcome {
            Ok(Err(trouble)) => trouble,
            other => return Some(other.ok().and_then(Result::ok)),
        };
        if let Trouble::Unreachable(address, error) = &trouble
            && error.is_connection_refusal()
        {
            self.refused.push(address.clone());
        }
        if self.trouble.is_none() || trouble.needs_operator() {
            self.trouble = Some(trouble);
        }
        Some(None)
    }

    /// `deaf` of the voters have said that they cannot hear a primary.
    pub fn failure(&mut self, voters: usize, deaf: usize, kind: &'static str) -> Trouble {
        match self.trouble.take() {
            Some(trouble) if trouble.needs_operator() => trouble,
            _ if deaf > 0 => Trouble::Unheard { voters, deaf, kind },
            cause => Trouble::NoMajority { voters, kind, cause: cause.map(Box::new) },
        }
    }
}

impl<T> Drop for Ballot<T> {
    /// Stragglers finish within their timeout and so keep their connections.
    fn drop(&mut self) {
        self.asking.detach_all();
    }
}
