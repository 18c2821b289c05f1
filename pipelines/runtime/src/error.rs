//! Why a request about a pipeline or a table failed.

use troika_broker::Refusal;
use troika_query::SqlError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error("{0}")]
    Invalid(String),
    #[error("no {0} '{name}'", name = .1.escape_debug())]
    Missing(&'static str, String),
    #[error("{0}")]
    Forbidden(String),
    /// It may work later.
    #[error("{0}")]
    Unavailable(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
}
