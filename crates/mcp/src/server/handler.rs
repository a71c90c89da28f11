//! Answers MCP's requests. Waiting happens here, without a thread; whatever blocks is handed to one.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Query;
use axum::http::request::Parts;
use crucible_broker::Fault;
use crucible_types::{Digest, excerpt};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::desk::{Admission, Caller, Desk};
use super::job::{State, Ticket};
use super::{catalog, files, report};
use crate::wire::{
    Attach, BuildRequest, CLIENT_NAME, Cancel, Describe, FetchLog, FetchTrace, Follow, ForgetBuild, KeepBuilds,
    ListJobs, Reply, Request, Shorthand, TaskRequest, Upload,
};

/// The longest that a caller who asked for news is left without any.
const QUIET_LIMIT: Duration = Duration::from_secs(3);
/// How often a followed log is looked at.
const LOG_POLL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(super) struct Handler(pub(super) Arc<Desk>);

type Context = RequestContext<RoleServer>;

impl ServerHandler for Handler {
    fn get_info(&self) -> rmcp::model::ServerConfig {
        rmcp::model::ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("crucible-broker", env!("CARGO_PKG_VERSION")))
            .with_instructions(catalog::INSTRUCTIONS)
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(catalog::tools(&self.0.config.templates)))
    }

    async fn call_tool(&self, call: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let answer = self.answer(&call.name, Value::Object(call.arguments.unwrap_or_default()), &context);
        let Some(reply) = context.ct.run_until_cancelled(answer).await else {
            return Err(ErrorData::internal_error("the request was dropped; its job goes on", None));
        };
        let reply = reply.unwrap_or_else(Reply::from);
        let value = serde_json::to_value(&reply).map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        // MCP asks for a copy as text, for older clients. Ours would only pay for it.
        let mut result = match context.meta.client_info() {
            Some(client) if client.name == CLIENT_NAME => {
                let mut result = CallToolResult::success(Vec::new());
                result.structured_content = Some(value);
                result
            }
            _ => CallToolResult::structured(value),
        };
        result.is_error = Some(matches!(reply, Reply::Error { .. } | Reply::Rejected { .. }));
        Ok(result.into())
    }
}

impl Handler {
    async fn answer(&self, tool: &str, arguments: Value, context: &Context) -> Result<Reply, Fault> {
        match tool {
            BuildRequest::TOOL => self.build(parse(arguments)?, context).await,
            TaskRequest::TOOL => self.run(parse(arguments)?, context).await,
            Attach::TOOL => {
                let Attach { id, follow } = parse(arguments)?;
                self.follow(self.at_desk(move |desk| Ok(desk.jobs.attach(id))).await?, follow).await
            }
            Cancel::TOOL => self.cancel(parse(arguments)?).await,
            FetchLog::TOOL => self.fetch_log(parse(arguments)?).await,
            FetchTrace::TOOL => self.at_desk(|desk| files::trace(&desk.config.state, parse(arguments)?)).await,
            Upload::TOOL => self.at_desk(|desk| desk.upload(parse(arguments)?)).await,
            ForgetBuild::TOOL => self.at_desk(|desk| desk.forget_build(&parse(arguments)?)).await,
            KeepBuilds::TOOL => self.at_desk(|desk| desk.keep_builds(parse(arguments)?)).await,
            ListJobs::TOOL => self.at_desk(|desk| parse(arguments).map(|ListJobs {}| desk.list())).await,
            Describe::TOOL => self.at_desk(|desk| parse(arguments).and_then(|Describe {}| desk.describe())).await,
            _ => {
                let unknown = || Fault::Rejected(format!("the broker has no tool `{}`", excerpt(tool, 200)));
                let catalog::ShorthandTool { job, exclusive, .. } = catalog::shorthand(tool).ok_or_else(unknown)?;
                let Shorthand { digest, id } = parse(arguments)?;
                let (task, job) = (job.to_owned(), job.to_owned());
                let request = TaskRequest {
                    digest,
                    task,
                    case: None,
                    job,
                    id,
                    exclusive,
                    pair: None,
                    inputs: None,
                    tree: None,
                    terms: None,
                    follow: None,
                };
                self.run(request, context).await
            }
        }
    }

    async fn at_desk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Desk) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let desk = self.0.clone();
        let done = tokio::task::spawn_blocking(move || work(&desk)).await;
        done.map_err(|error| Fault::Lost(format!("the broker failed: {error}")))?
    }

    async fn build(&self, request: BuildRequest, context: &Context) -> Result<Reply, Fault> {
        let (follow, caller) = (request.follow.clone(), caller(context)?);
        match self.at_desk(move |desk| desk.build(&request, caller)).await? {
            Admission::Wanted(objects) => Ok(Reply::Wanted { objects }),
            Admission::Started(digest, ticket) => self.attend(digest, ticket, follow, context).await,
        }
    }

    async fn run(&self, request: TaskRequest, context: &Context) -> Result<Reply, Fault> {
        let (follow, caller) = (request.follow.clone(), caller(context)?);
        match self.at_desk(|desk| desk.run(request, caller)).await? {
            Admission::Wanted(objects) => Ok(Reply::Wanted { objects }),
            Admission::Started(digest, ticket) => self.attend(digest, ticket, follow, context).await,
        }
    }

    /// Answers with the job's news if the caller follows it, and otherwise with its end.
    async fn attend(
        &self,
        digest: Digest,
        mut ticket: Ticket,
        follow: Option<Follow>,
        context: &Context,
    ) -> Result<Reply, Fault> {
        if let Some(follow) = follow {
            return self.follow(ticket, follow).await;
        }
        let mut notices = 0.0;
        let outcome = loop {
            let state = ticket.state.borrow_and_update().clone();
            if let Some(outcome) = state.outcome() {
                break outcome;
            }
            // Besides informing, these keep alive the clients whose time limit starts again with each notice.
            if let Some(token) = context.meta.get_progress_token() {
                notices += 1.0;
                let message = state.waiting().map_or("running".into(), |reason| format!("waiting: {reason}"));
                let notice = ProgressNotificationParam::new(token, notices);
                let _ =
                    context.peer.notify_progress(notice.with_message(format!("job {} is {message}", ticket.id))).await;
            }
            let _ = timeout(QUIET_LIMIT, ticket.state.changed()).await;
        };
        self.at_desk(move |desk| report::reply(&desk.config.state, digest, &ticket, &outcome)).await
    }

    async fn follow(&self, mut ticket: Ticket, known: Follow) -> Result<Reply, Fault> {
        let state = self.news(&mut ticket, known.log_offset, |state| state.waiting() != known.waiting).await;
        self.at_desk(move |desk| files::progress(&desk.config.state, ticket.id, &state, known.log_offset)).await
    }

    async fn fetch_log(&self, request: FetchLog) -> Result<Reply, Fault> {
        let id = request.id;
        let state = match self.at_desk(move |desk| Ok(desk.jobs.find(id))).await? {
            Some(mut ticket) => Some(self.news(&mut ticket, request.offset, |_| false).await),
            None => None,
        };
        self.at_desk(move |desk| files::log(&desk.config.state, &request, state.as_ref())).await
    }

    /// The job's state once it is over or `notable`, or its log has passed `offset`; after [`QUIET_LIMIT`] at the latest.
    ///
    /// The log is first looked at after a pause, so that a quick job's output travels with its outcome.
    async fn news(&self, ticket: &mut Ticket, offset: u64, notable: impl Fn(&State) -> bool) -> State {
        let (log, began) = (self.0.config.state.job_log(ticket.id), Instant::now());
        let worth_telling = |state: &State| matches!(state, State::Over(_)) || notable(state);
        while timeout(LOG_POLL, ticket.state.wait_for(worth_telling)).await.is_err() {
            let grown = tokio::fs::metadata(&log).await.is_ok_and(|log| log.len() > offset);
            if grown || began.elapsed() >= QUIET_LIMIT {
                break;
            }
        }
        ticket.state.borrow().clone()
    }

    async fn cancel(&self, Cancel { id }: Cancel) -> Result<Reply, Fault> {
        let mut ticket = self
            .at_desk(move |desk| {
                let ticket = desk.jobs.attach(id);
                desk.jobs.cancel(|other| other == id);
                Ok(ticket)
            })
            .await?;
        let _ = ticket.state.wait_for(|state| matches!(state, State::Over(_))).await;
        Ok(Reply::Ended { id })
    }
}

fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, Fault> {
    serde_json::from_value(arguments)
        .map_err(|error| Fault::Rejected(format!("bad arguments: {}", excerpt(&error.to_string(), 500))))
}

fn caller(context: &Context) -> Result<Caller, Fault> {
    let query = context.extensions.get::<Parts>().map(|http| Query::try_from_uri(&http.uri)).transpose();
    let query = query.map_err(|error| Fault::Rejected(format!("bad URL: {}", excerpt(&error.to_string(), 500))))?;
    let traceparent = context.meta.get_traceparent().map(|header| excerpt(header, 256));
    Ok(Caller { traceparent, loan: query.unwrap_or_default().0 })
}
