//! Gives the loop our models.

use std::sync::Arc;

use async_trait::async_trait;
use rhagent_core::{Health, Limits, ModelError, Reply, Report, Request, Result, ServedModel, Usage};

use crate::names::Models;
use crate::outage::{check_health, wait_out_outage};
use crate::resolved::ResolvedModel;
use crate::retry::{LONGEST_WAIT, retry};

impl rhagent_core::Models for Models {
    fn served(&self, name: Option<&str>) -> Result<Arc<dyn ServedModel>> {
        Ok(self.choose(name)?)
    }

    fn is_known(&self, name: &str) -> bool {
        self.split(name).is_ok()
    }
}

#[async_trait]
impl ServedModel for ResolvedModel {
    fn name(&self) -> &str {
        &self.name
    }

    /// A local server's is known from its first request on.
    fn window(&self) -> u64 {
        self.facts.window()
    }

    fn usable_window(&self) -> u64 {
        self.facts.usable_window()
    }

    fn cost(&self, usage: Usage) -> Option<f64> {
        self.facts.cost(usage)
    }

    async fn reply(&self, request: Request<'_>, limits: &Limits, report: Report<'_>) -> Result<Reply, ModelError> {
        retry(self, request, limits, LONGEST_WAIT, report).await
    }

    async fn wait_out_outage(
        &self,
        request: Request<'_>,
        first: ModelError,
        limits: &Limits,
        is_known_good: bool,
        report: Report<'_>,
    ) -> Result<Reply, ModelError> {
        wait_out_outage(self, request, first, limits, is_known_good, report).await
    }

    async fn health(&self, limits: &Limits, is_known_good: bool, report: Report<'_>) -> Health {
        check_health(self, &[], limits, is_known_good, report).await
    }
}
