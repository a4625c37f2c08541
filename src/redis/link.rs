//! Gets a round of batches to a shard's vouched primary, and their replies back.

use std::{slice, time::Duration};

use parking_lot::Mutex;
use redis::{ErrorKind, Pipeline, RedisError, RedisResult, ServerErrorKind, Value};
use tokio::time::Instant;

use super::{
    Address, Node, Route, Trouble, View,
    node::{is_from_script, is_turned_down},
    number::{is_not_loaded, unless_loaded_already},
};
use crate::script::{Batch, MIGRATION, Reply, SCRIPT, WrongNode};

/// Redirections and ways to call the script that one round may go through.
const MAX_TRIES: usize = 6;
/// How long a Redis that had no room for the Functions gets EVAL.
const FULL_FOR: Duration = Duration::from_secs(2);
/// How long one round goes on migrating a shard.
const MIGRATION_TURN: Duration = Duration::from_secs(1);

/// Why a round has no reply that counts.
#[derive(Debug)]
pub enum Undelivered {
    /// Redis may have run it, or may yet.
    Lost { trouble: Trouble, timed_out: bool },
    /// The script raised an error outside any operation, or its reply makes no sense.
    Broken(String),
}

impl From<Trouble> for Undelivered {
    fn from(trouble: Trouble) -> Self {
        Self::Lost { trouble, timed_out: false }
    }
}

#[derive(Default)]
struct Manner {
    /// A slot is on its way to this node.
    asking: bool,
    is_full: bool,
    with_source: bool,
}

/// The replies to the first batches, at least one.
pub async fn deliver(
    view: &Mutex<View>,
    shard: usize,
    owner: &Route,
    key: &str,
    batches: &[Batch],
) -> Result<Vec<Reply>, Undelivered> {
    let mut target = owner.clone();
    let mut manner = Manner::default();
    for _ in 0..MAX_TRIES {
        let node = &target.node;
        let uses_function = node.has_functions().await.map_err(|error| lost(node, error))?;
        let error = match call(node, key, batches, &manner, uses_function).await {
            Ok(values) => {
                let replies = parse(&values)?;
                if !matches!(replies[0], Reply::Refused(WrongNode::OlderFormat)) {
                    return accept(&view.lock(), shard, owner, &target, replies);
                }
                migrate(node, key, &batches[0], &manner).await?;
                continue;
            }
            Err(error) => error,
        };
        let text = error.to_string();
        if let Some(next) = redirection(&view.lock(), &error, &target) {
            // The batches say when the primary was vouched for, which must hold for this one too.
            if next.vouched_at < owner.vouched_at {
                break;
            }
            target = next;
            manner.asking = error.kind() == ErrorKind::Server(ServerErrorKind::Ask);
        } else if uses_function && is_not_loaded(&error) {
            match unless_loaded_already(node.query(&["FUNCTION", "LOAD", &SCRIPT.library]).await) {
                Err(error) if error.code() == Some("OOM") => node.do_without_functions(Some(FULL_FOR)),
                Err(error) if is_turned_down(&error) => node.do_without_functions(None),
                Err(error) => return Err(lost(node, error)),
                Ok(()) => {}
            }
        } else if uses_function && is_turned_down(&error) {
            node.do_without_functions(None);
        } else if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) {
            manner.with_source = true;
        } else if !manner.is_full && text.contains("used memory >") {
            manner.is_full = true;
        } else {
            return Err(lost(node, error));
        }
    }
    Err(Trouble::SlotInDoubt.into())
}

fn eval(source: &str, key: &str, batch: &Batch, manner: &Manner) -> Pipeline {
    let mut commands = redis::pipe();
    if manner.asking {
        commands.cmd("ASKING");
    }
    commands.cmd("EVAL").arg(source).arg(1).arg(key).arg(batch.arguments().take(2).collect::<Vec<_>>());
    commands
}

/// Runs steps of the migration until it is through. If that takes long, a later round goes on with it.
async fn migrate(node: &Node, key: &str, batch: &Batch, manner: &Manner) -> Result<(), Undelivered> {
    let step = eval(&MIGRATION.when_full.source, key, batch, manner);
    let started = Instant::now();
    while started.elapsed() < MIGRATION_TURN {
        let outcome =
            node.send(&step).await.and_then(|mut values| values.pop().unwrap_or_default().extract_error());
        match outcome {
            Ok(Value::Int(1)) => return Ok(()),
            Ok(_) => {}
            Err(error) if is_from_script(&error) => {
                return Err(Undelivered::Broken(MIGRATION.locate(&error.to_string())));
            }
            Err(error) => return Err(lost(node, error)),
        }
    }
    Err(Trouble::WrongNode(node.address.clone(), WrongNode::OlderFormat).into())
}

/// [mark] Returns whether that node will serve
/// nobody now, or `None` if it has not answered.
pub async fn deliver_mark(old: &Node, key: &str, batch: &Batch) -> Option<bool> {
    let uses_function = old.has_functions().await.ok()?;
    let manner = Manner { asking: false, is_full: true, with_source: true };
    let values = match call(old, key, slice::from_ref(batch), &manner, uses_function).await {
        Err(error) if is_not_loaded(&error) => return Some(false),
        // A replica turns a Function down unseen. The new primary never gives this answer.
        Err(error) if error.code() == Some("READONLY") => return Some(true),
        outcome => outcome.ok()?,
    };
    let replies = parse(&values).ok()?;
    Some(matches!(replies[0], Reply::Refused(WrongNode::Left | WrongNode::NotPrimary)))
}

fn lost(node: &Node, error: RedisError) -> Undelivered {
    let timed_out = error.is_timeout();
    match Trouble::at(&node.address, error.clone()) {
        Trouble::Unreachable(..) | Trouble::Refuses(..)
            if is_from_script(&error) && !is_refused_write(&error) =>
        {
            Undelivered::Broken(SCRIPT.locate(&error.to_string()))
        }
        trouble => Undelivered::Lost { trouble, timed_out },
    }
}

/// Such an error names the line of the script that tried to write.
fn is_refused_write(error: &RedisError) -> bool {
    ["MISCONF", "NOREPLICAS", "READONLY"].iter().any(|code| error.to_string().contains(code))
}

/// Fails only if the first batch does.
async fn call(
    node: &Node,
    key: &str,
    batches: &[Batch],
    manner: &Manner,
    uses_function: bool,
) -> RedisResult<Vec<Value>> {
    let variant = if manner.is_full { &SCRIPT.when_full } else { &SCRIPT.usual };
    let mut commands = Pipeline::with_capacity(batches.len());
    for (i, batch) in batches.iter().enumerate() {
        if manner.asking {
            commands.cmd("ASKING");
        }
        let (verb, script) = match uses_function {
            true => ("FCALL", &variant.function),
            false if manner.with_source && i == 0 => ("EVAL", &variant.source),
            false => ("EVALSHA", &variant.sha),
        };
        let mut command =
            redis::Cmd::with_capacity(4 + batch.arguments().len(), 128 + script.len() + batch.size());
        command.arg(verb).arg(script).arg("1").arg(key);
        batch.arguments().for_each(|argument| _ = command.arg(argument));
        commands.add_command(command);
    }
    let mut values = node.send(&commands).await?;
    values.retain(|value| *value != Value::Okay);
    match values.iter().position(|value| matches!(value, Value::ServerError(_))) {
        Some(0) => values.swap_remove(0).extract_error().map(|value| vec![value]),
        failed => {
            values.truncate(failed.unwrap_or(values.len()));
            Ok(values)
        }
    }
}

fn redirection(view: &View, error: &RedisError, from: &Route) -> Option<Route> {
    let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
    let host = match (host, &from.node.address) {
        ("", Address::Tcp(same_host, _)) => same_host,
        _ => host.trim_matches(['[', ']']),
    };
    view.primary_at(&Address::Tcp(host.into(), port.parse().ok()?), Instant::now()).cloned()
}

/// There is at least one.
fn parse(values: &[Value]) -> Result<Vec<Reply>, Undelivered> {
    let parse = |value: &Value| match value {
        Value::BulkString(bytes) => Reply::parse(bytes),
        _ => None,
    };
    let replies = values.iter().map(parse).collect::<Option<Vec<_>>>().filter(|replies| !replies.is_empty());
    replies.ok_or_else(|| Undelivered::Broken("Redis sent a reply that is not the script's".into()))
}

/// [vouch] A reply counts only if its sender is still vouched for now that it has arrived.
fn accept(
    view: &View,
    shard: usize,
    owner: &Route,
    target: &Route,
    replies: Vec<Reply>,
) -> Result<Vec<Reply>, Undelivered> {
    if let Reply::Refused(why) = replies[0] {
        if matches!(why, WrongNode::NotPrimary | WrongNode::OtherHistory) {
            target.node.reconnect();
        }
        return Err(Trouble::WrongNode(target.node.address.clone(), why).into());
    }
    let now = Instant::now();
    let is_owner = |route: &Route| view.route(shard, now).is_some_and(|named| named.same_primary(route));
    if is_owner(target) || is_owner(owner) && view.primary_at(&target.node.address, now).is_some() {
        return Ok(replies);
    }
    Err(view.trouble().into())
}
