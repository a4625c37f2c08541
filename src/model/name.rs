use std::{fmt, sync::Arc};

use super::{Error, Result};
use crate::limits::NAME_BYTES;

/// The name of a lock.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    pub fn new(text: &str) -> Result<Self> {
        if text.is_empty() || text.len() > NAME_BYTES {
            let rule = format!("must be 1 to {NAME_BYTES} bytes, not {}", text.len());
            return Err(Error::bad_field("name", rule));
        }
        if text.chars().any(char::is_control) {
            return Err(Error::bad_field("name", "must not contain control characters"));
        }
        Ok(Self(text.into()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::new(str::from_utf8(bytes).ok()?).ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        Quoted(&self.0).fmt(out)
    }
}

/// The names that start with `prefix`, and have from `shortest` to `longest` bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Names {
    pub prefix: String,
    pub shortest: usize,
    pub longest: usize,
}

impl Names {
    pub fn under(prefix: &str) -> Self {
        Self { prefix: prefix.into(), shortest: 0, longest: NAME_BYTES }
    }

    /// The only one, if there is only one.
    pub fn only(&self) -> Option<Name> {
        Name::new(&self.prefix).ok().filter(|_| self.longest == self.prefix.len())
    }

    pub fn has(&self, name: &Name) -> bool {
        (self.shortest..=self.longest).contains(&name.0.len()) && name.0.starts_with(&self.prefix)
    }

    pub fn has_all(&self, others: &Self) -> bool {
        self.shortest <= others.shortest
            && others.longest <= self.longest
            && others.prefix.starts_with(&self.prefix)
    }
}

impl fmt::Display for Names {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { prefix, shortest, longest } = self;
        if *longest == prefix.len() {
            return Quoted(prefix).fmt(out);
        }
        match prefix.is_empty() {
            true => out.write_str("all names")?,
            false => write!(out, "names under {}", Quoted(prefix))?,
        }
        match (shortest, longest) {
            (0, &NAME_BYTES) => Ok(()),
            _ if shortest == longest => write!(out, " of {longest} bytes"),
            _ => write!(out, " of {shortest} to {longest} bytes"),
        }
    }
}

/// Users' text in a message: escaped, and short enough for a gRPC trailer.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shown = &self.0[..self.0.floor_char_boundary(200)];
        let cut = if shown.len() < self.0.len() { "..." } else { "" };
        write!(out, "{shown:?}{cut}")
    }
}
