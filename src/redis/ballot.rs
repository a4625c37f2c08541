//! Asks many nodes at once, so that a poll is as quick as its majority.

use std::{collections::BTreeMap, sync::Arc};

use redis::RedisResult;
use tokio::task::JoinSet;

use super::{Address, Node, Transport, Trouble};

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

    pub fn keep(&mut self, wanted: impl Fn(&Address) -> bool) {
        self.known.retain(|address, _| wanted(address));
    }
}

pub struct Ballot<T: 'static> {
    asking: JoinSet<Result<T, Trouble>>,
    /// The most telling failure so far.
    pub trouble: Option<Trouble>,
}

impl<T: Send> Ballot<T> {
    pub fn open<F>(nodes: impl Iterator<Item = Arc<Node>>, ask: impl Fn(Arc<Node>) -> F) -> Self
    where
        F: Future<Output = RedisResult<T>> + Send + 'static,
    {
        let asking = nodes.map(|node| {
            let (address, answer) = (node.address.clone(), ask(node));
            async move { answer.await.map_err(|error| Trouble::at(&address, error)) }
        });
        Self { asking: asking.collect(), trouble: None }
    }

    /// The next answer to arrive.
    pub async fn next(&mut self) -> Option<T> {
        loop {
            match self.asking.join_next().await? {
                Ok(Ok(answer)) => return Some(answer),
                Ok(Err(trouble)) if self.trouble.is_none() || trouble.needs_operator() => {
                    self.trouble = Some(trouble);
                }
                _ => {}
            }
        }
    }

    pub fn failure(&mut self, voters: usize, kind: &'static str) -> Trouble {
        match self.trouble.take() {
            Some(trouble) if trouble.needs_operator() => trouble,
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
