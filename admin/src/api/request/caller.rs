//! The user behind a request, and what RabbitMQ's tags let them see.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use troika_broker::{
    ADMINISTRATOR, Broker, Credentials, Identity, MONITORING, QueueName, RefusalKind,
};
use troika_pipelines::Pipelines;
use troika_transport::Arrival;

use super::tokens::Login;
use super::{Channel, Turn, origin};
use crate::api::{Api, Error};
use crate::relay;

const POLICYMAKER: &str = "policymaker";
/// Any of these opens the API.
const TAGS: [&str; 4] = [ADMINISTRATOR, MONITORING, POLICYMAKER, "management"];

/// An extractor. If the path has a `{vhost}`, that exists and the user may see it.
pub(crate) struct Caller {
    pub(in crate::api) api: Api,
    identity: Identity,
    tags: Vec<String>,
    login: Login,
    token: Option<String>,
    /// The virtual hosts that the user has rights in. Empty for an administrator, who needs none.
    granted: Vec<String>,
    vhost: Option<String>,
}

impl<State: Send + Sync> FromRequestParts<State> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &State) -> Result<Self, Error> {
        let api = parts.extensions.get::<Api>().expect("a layer adds it").clone();
        let mut peer =
            parts.extensions.get::<Arrival>().expect("its listener adds it").peer.clone();
        if origin::is_foreign(&parts.headers) {
            api.broker.count_refusal(RefusalKind::AccessRefused);
            return Err(Error::forbidden("a page from another origin may not use this API"));
        }
        relay::discount(&mut peer, &parts.headers, &api.broker);
        (peer.anonymous_user, peer.certificate_name) = (None, None);
        let (login, token) = read_login(&api, &parts.headers)?;
        let (address, Login { user, password }) = (peer.address, login.clone());
        let credentials = Credentials::Password { user, password };
        let identity = match token {
            Some(_) => api.broker.log_in_again(credentials, peer).await,
            None => api.broker.log_in(credentials, peer).await,
        };
        let identity = identity.inspect_err(|refusal| {
            tracing::warn!(protocol = "http", peer = %address, "{refusal}");
            api.broker.count_refusal(refusal.kind);
            token.iter().for_each(|token| api.tokens.revoke(token));
        })?;

        let tags = api.broker.tags(&identity);
        let mut caller =
            Self { api, identity, tags, login, token, granted: Vec::new(), vhost: None };
        if !TAGS.iter().any(|tag| caller.has(tag)) {
            return Err(Error::unauthorised(format!(
                "it takes one of the tags {}",
                TAGS.join(", ")
            )));
        }
        if !caller.is_administrator() {
            caller.granted = caller.broker().vhosts_of(&caller.identity);
        }
        let parameters = RawPathParams::from_request_parts(parts, state).await;
        let parameters = parameters.map_err(Error::bad_request)?;
        if let Some((_, vhost)) = parameters.iter().find(|(name, _)| *name == "vhost") {
            caller.require_vhost(vhost)?;
            caller.vhost = Some(vhost.into());
        }
        Ok(caller)
    }
}

/// The login, and the token that stood for it.
fn read_login(api: &Api, headers: &HeaderMap) -> Result<(Login, Option<String>), Error> {
    let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match header.map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest.trim())) {
        Some((scheme, token)) if scheme == "bearer" => match api.tokens.redeem(token) {
            Some(login) => Ok((login, Some(token.into()))),
            None => Err(Error::unauthorised("the token has ended; log in again")),
        },
        Some((scheme, encoded)) if scheme == "basic" => {
            let login = BASE64_STANDARD.decode(encoded).ok().and_then(|pair| {
                let colon = pair.iter().position(|&byte| byte == b':')?;
                let user = str::from_utf8(&pair[..colon]).ok()?.into();
                Some((Login { user, password: pair[colon + 1..].into() }, None))
            });
            login.ok_or_else(|| Error::unauthorised("a Basic login is USER:PASSWORD in Base64"))
        }
        _ => Err(Error::unauthorised("log in with a user name and a password")),
    }
}

impl Caller {
    pub fn broker(&self) -> &Broker {
        &self.api.broker
    }

    pub fn pipelines(&self) -> &Pipelines {
        &self.api.pipelines
    }

    pub fn user(&self) -> &str {
        self.identity.name().unwrap_or_default()
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn tags(&self) -> &[String] {
        &self.tags
    }

    /// The path's virtual host, if it has one.
    pub fn scope(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    pub fn vhost(&self) -> &str {
        self.scope().expect("only for paths that have one")
    }

    fn has(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    pub fn is_administrator(&self) -> bool {
        self.has(ADMINISTRATOR)
    }

    /// Whether the user sees every virtual host, and everyone's clients.
    pub fn is_monitor(&self) -> bool {
        self.is_administrator() || self.has(MONITORING)
    }

    pub fn sees(&self, vhost: &str) -> bool {
        self.is_monitor() || self.granted.iter().any(|own| own == vhost)
    }

    fn require(&self, is_allowed: bool, what: &str) -> Result<(), Error> {
        if !is_allowed {
            self.broker().count_refusal(RefusalKind::AccessRefused);
            return Err(Error::forbidden(format!("this takes {what}")));
        }
        Ok(())
    }

    pub fn require_administrator(&self) -> Result<(), Error> {
        self.require(self.is_administrator(), "the administrator tag")
    }

    pub fn require_monitor(&self) -> Result<(), Error> {
        self.require(self.is_monitor(), "the monitoring tag")
    }

    pub fn require_policymaker(&self) -> Result<(), Error> {
        let is_own = self.granted.iter().any(|own| own == self.vhost());
        let is_allowed = self.is_administrator() || self.has(POLICYMAKER) && is_own;
        self.require(is_allowed, "the policymaker tag, and rights in the vhost")
    }

    /// The core decides on each message. This spares reading one that it would surely refuse.
    pub fn require_publisher(&self, exchange: &str) -> Result<(), Error> {
        let is_allowed = self.broker().may_publish_through(&self.identity, self.vhost(), exchange);
        self.require(is_allowed, &format!("write access to exchange '{}'", exchange.escape_debug()))
    }

    /// To a user with no rights in it, a virtual host looks the same whether or not it exists.
    pub fn require_vhost(&self, name: &str) -> Result<(), Error> {
        self.require(self.sees(name), "rights in the vhost")?;
        let exists = self.broker().vhosts().iter().any(|vhost| vhost.name == name);
        if exists { Ok(()) } else { Err(Error::missing("vhost", name)) }
    }

    /// To be held for as long as a copy of all the objects of some kind is.
    pub async fn turn(&self) -> Turn {
        self.api.turns.take().await
    }

    /// Enters the path's virtual host as this user.
    pub(in crate::api) async fn channel(&self) -> Result<Channel, Error> {
        Channel::open(self.broker(), self.identity.clone(), self.vhost()).await
    }

    /// Rights are given to public names, so any other queue is an administrator's to reach.
    pub(in crate::api) async fn channel_to(&self, queue: &QueueName) -> Result<Channel, Error> {
        if matches!(queue, QueueName::Public(_)) {
            return self.channel().await;
        }
        self.require_administrator()?;
        Channel::open(self.broker(), Identity::Broker(self.user().into()), self.vhost()).await
    }

    pub(in crate::api) fn issue_token(&self) -> Result<String, Error> {
        let token = self.api.tokens.issue(self.user(), self.login.clone());
        token.map_err(|cause| Error::new(StatusCode::SERVICE_UNAVAILABLE, cause))
    }

    pub(in crate::api) fn revoke_token(&self) {
        self.token.iter().for_each(|token| self.api.tokens.revoke(token));
    }
}
