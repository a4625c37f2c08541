//! The auth file: who may do what to which locks.

use std::{collections::HashMap, ops::Range, sync::Arc};

use serde::Deserialize;
use sha2::{Digest, Sha256};
use toml::Spanned;

use crate::model::{Error, Name, Result};

/// Each role includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Lock,
    Admin,
}

/// What one client may do.
#[derive(Debug)]
pub struct Rights {
    pub client: String,
    role: Role,
    prefixes: Vec<String>,
}

impl Rights {
    pub fn covers(&self, name: &str) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub fn check(&self, role: Role, name: &Name) -> Result<()> {
        if self.role < role {
            let needed = format!("{role:?}").to_lowercase();
            return Err(Error::NotAllowed(format!(
                "this call needs the role {needed}, which {:?} lacks",
                self.client
            )));
        }
        if !self.covers(name.as_str()) {
            return Err(Error::NotAllowed(format!(
                "lock {name} is outside the prefixes of {:?}",
                self.client
            )));
        }
        Ok(())
    }

    /// What concerns every lock needs the role and the prefix for that.
    pub fn check_admin_of_all(&self) -> Result<()> {
        if self.role == Role::Admin && self.covers("") {
            return Ok(());
        }
        Err(Error::NotAllowed(format!(
            "this call needs the role admin and the prefix \"\", which {:?} lacks",
            self.client
        )))
    }

    /// The prefixes that a listing of `prefix` may show. It is allowed if there are any.
    pub fn narrow(&self, prefix: &str) -> Result<Vec<String>> {
        if self.covers(prefix) {
            return Ok(vec![prefix.into()]);
        }
        let own: Vec<_> = self.prefixes.iter().filter(|own| own.starts_with(prefix)).cloned().collect();
        if own.is_empty() {
            return Err(Error::NotAllowed(format!("the prefix is outside those of {:?}", self.client)));
        }
        Ok(own)
    }
}

pub type TokenHash = [u8; 32];

/// Tokens are long and random, so a plain hash protects them, and a lookup's timing reveals nothing.
pub fn hash_token(token: &str) -> TokenHash {
    Sha256::digest(token).into()
}

#[derive(Debug, Default)]
pub struct Policy {
    by_token: HashMap<TokenHash, Arc<Rights>>,
    by_certificate: HashMap<String, Arc<Rights>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// A file with no clients lets nobody in.
    #[serde(default)]
    client: Vec<Spanned<Client>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Client {
    name: String,
    token_sha256: Option<Spanned<String>>,
    certificate: Option<Spanned<String>>,
    role: Role,
    prefixes: Spanned<Vec<String>>,
}

/// It never quotes the line, which may hold a token that was pasted in by mistake.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Mistake {
    line: usize,
    message: String,
}

impl Policy {
    pub fn parse(text: &str) -> Result<Self, Mistake> {
        let at = |span: Range<usize>, message: &str| Mistake {
            line: 1 + text.bytes().take(span.start).filter(|byte| *byte == b'\n').count(),
            message: message.into(),
        };
        let file: File =
            toml::from_str(text).map_err(|error| at(error.span().unwrap_or(0..0), error.message()))?;
        let mut policy = Self::default();
        for client in file.client {
            let (span, Client { name, token_sha256, certificate, role, prefixes }) =
                (client.span(), client.into_inner());
            if token_sha256.is_none() && certificate.is_none() {
                return Err(at(span, "a client needs token_sha256 or certificate"));
            }
            if prefixes.get_ref().is_empty() {
                return Err(at(prefixes.span(), "prefixes is empty; write [\"\"] to allow every lock"));
            }
            let rights = Arc::new(Rights { client: name, role, prefixes: prefixes.into_inner() });
            if let Some(written) = token_sha256 {
                let mut hash = TokenHash::default();
                if hex::decode_to_slice(written.get_ref(), &mut hash).is_err() || hash == hash_token("") {
                    let message =
                        "token_sha256 must be a token's SHA-256 in 64 hex digits; `lockside token` makes one";
                    return Err(at(written.span(), message));
                }
                if policy.by_token.insert(hash, rights.clone()).is_some() {
                    return Err(at(written.span(), "an earlier client has the same token"));
                }
            }
            if let Some(name) = certificate
                && policy.by_certificate.insert(name.get_ref().clone(), rights).is_some()
            {
                return Err(at(name.span(), "an earlier client has the same certificate name"));
            }
        }
        Ok(policy)
    }

    /// A token, if there is one, decides alone.
    pub fn identify(&self, token: Option<&TokenHash>, certificate_names: &[String]) -> Result<Arc<Rights>> {
        let (rights, complaint) = match token {
            Some(token) => (self.by_token.get(token), "the bearer token is not in the server's auth file"),
            None => (
                certificate_names.iter().find_map(|name| self.by_certificate.get(name)),
                "send a bearer token or a client certificate that is in the server's auth file",
            ),
        };
        rights.cloned().ok_or(Error::BadCredentials(complaint))
    }
}
