//! Definitions by name. Where a package's or a command's name is taken, it stays reachable as `SOURCE:NAME`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::{Agent, Error, Result};

pub trait Named: Clone {
    fn name(&mut self) -> &mut String;
}

/// A definition that was found, whether or not it is in effect.
#[derive(Debug, Clone, Serialize)]
pub struct Listed<T> {
    #[serde(flatten)]
    pub item: Arc<T>,
    pub approved: bool,
    /// A later, approved definition has its name.
    pub shadowed: bool,
    /// Where the definitions that it replaces are from.
    pub shadows: Vec<String>,
    #[serde(skip)]
    long_name: Option<String>,
}

impl<T> Listed<T> {
    pub fn in_effect(&self) -> Option<&Arc<T>> {
        (self.approved && !self.shadowed).then_some(&self.item)
    }
}

/// Definitions in the order they were found, of which the last approved one of each name is in effect.
#[derive(Clone)]
pub struct Registry<T> {
    pub all: Vec<Listed<T>>,
    /// For each name, its place in `all` and where it is from.
    current: HashMap<String, (usize, String)>,
    /// The same for long names, which serve even where the short one does.
    long: HashMap<String, usize>,
}

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self { all: Vec::new(), current: HashMap::new(), long: HashMap::new() }
    }
}

impl<T: Named> Registry<T> {
    /// `source` is the package or the folder of commands that it is from.
    pub fn add(&mut self, mut item: T, path: Option<&Path>, approved: bool, source: Option<&str>) {
        let (name, at, mut shadows) = (item.name().clone(), self.all.len(), Vec::new());
        let long_name = source.map(|source| format!("{source}:{name}")).filter(|_| approved);
        let place = path.map_or("built-in".into(), |path| path.display().to_string());
        if approved && let Some((old, old_place)) = self.current.insert(name, (at, place)) {
            let old = &mut self.all[old];
            if let Some(own) = old.long_name.clone().filter(|own| Some(own) != long_name.as_ref()) {
                *Arc::make_mut(&mut old.item).name() = own;
                long_name.iter().for_each(|long| item.name().clone_from(long));
            } else {
                old.shadowed = true;
                shadows = [old.shadows.clone(), vec![old_place]].concat();
            }
        }
        if let Some(old) = long_name.clone().and_then(|long| self.long.insert(long, at)) {
            self.all[old].shadowed = true;
        }
        self.all.push(Listed { item: Arc::new(item), approved, shadowed: false, shadows, long_name });
    }

    pub fn in_effect(&self) -> impl Iterator<Item = &Arc<T>> {
        self.all.iter().filter_map(Listed::in_effect)
    }

    pub fn find(&self, name: &str) -> Option<&Arc<T>> {
        self.current.get(name).map(|(at, _)| at).or(self.long.get(name)).map(|at| &self.all[*at].item)
    }

    /// The definition in effect under `name`. `what` names its sort in the error.
    pub fn get(&self, what: &str, name: &str) -> Result<&Arc<T>> {
        self.find(name).ok_or_else(|| {
            let mut names: Vec<&str> = self.current.keys().map(String::as_str).collect();
            names.sort_unstable();
            Error::unknown(what, name, names)
        })
    }
}

impl Named for Agent {
    fn name(&mut self) -> &mut String {
        &mut self.name
    }
}
