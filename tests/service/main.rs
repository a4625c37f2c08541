//! The real server on real Redis processes, through gRPC and the command line.

mod bad_input;
mod client;
mod commands;
mod data_loss;
mod functions;
mod kinds;
mod leases;
mod limits;
mod on_call;
mod operator;
mod outages;
mod parsers;
mod pipeline;
mod prelude;
mod recovery;
mod redis_access;
mod run;
mod security;
mod server;
mod setups;
#[path = "../support/mod.rs"]
mod support;
mod topologies;
mod upgrade;
mod waiting;
