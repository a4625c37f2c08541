//! [number] Asks for the number in the Function's memory, where scripts may not use INFO.

use bytes::Bytes;
use redis::{RedisError, RedisResult, Value};

use super::{Node, Trouble, node::is_turned_down};
use crate::{model::ServerId, script::SCRIPT};

pub struct Question {
    /// A proxy needs a key to find the node.
    key: String,
    proposal: String,
}

impl Question {
    pub fn new(key: String, server: ServerId) -> Self {
        Self { key, proposal: format!("{}:{server}", SCRIPT.usual.function) }
    }

    /// Over a fresh connection, as a vendor's proxies need not all move together.
    pub async fn ask(&self, node: &Node) -> Result<Bytes, Trouble> {
        let call = ["FCALL", &SCRIPT.when_full.function, "1", &self.key, &self.proposal];
        let mut number = node.query_afresh::<String>(&call).await;
        if number.as_ref().is_err_and(is_not_loaded) {
            let loaded = node.query_afresh(&["FUNCTION", "LOAD", &SCRIPT.library]).await;
            unless_loaded_already(loaded).map_err(|error| trouble_at(node, error))?;
            number = node.query_afresh(&call).await;
        }
        number.map(Bytes::from).map_err(|error| trouble_at(node, error))
    }
}

fn trouble_at(node: &Node, error: RedisError) -> Trouble {
    match is_turned_down(&error) {
        true => Trouble::NeedsFunctions(node.address.clone(), error),
        false => Trouble::at(&node.address, error),
    }
}

pub fn is_not_loaded(error: &RedisError) -> bool {
    error.to_string().contains("Function not found")
}

/// Another server may have been quicker. To replace its library would empty the Function's memory.
pub fn unless_loaded_already(outcome: RedisResult<Value>) -> RedisResult<()> {
    match outcome {
        Err(error) if !error.to_string().contains("already exists") => Err(error),
        _ => Ok(()),
    }
}
