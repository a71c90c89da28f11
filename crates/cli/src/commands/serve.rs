//! `serve`, and the page that `--serve` runs beside another command.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Result;
use crucible_controller::Controller;
use crucible_types::{StateDir, Token};

use crate::args::{Page, Serve};
use crate::exit::Exit;
use crate::project::{Context, Project};
use crate::show;
use crate::signals::stop_on_signal;

pub(super) fn serve(context: &Context, args: &Serve) -> Result<Exit> {
    stop_on_signal(&context.stop, false)?;
    let controller = start(context, context.state()?, args.listen)?;
    show::to_stdout(&controller.link())?;
    context.stop.wait(Duration::MAX);
    Ok(Exit::Done)
}

/// Call it before opening the session, so that the page outlasts the engine and sees it end.
pub(super) fn alongside(project: &Project, page: &Page) -> Result<Option<Controller>> {
    let Some(listen) = page.serve else { return Ok(None) };
    let controller = start(project.context, project.stored()?.0, listen)?;
    show::to_stderr(&format!("Watch it at {}", controller.link()));
    Ok(Some(controller))
}

fn start(context: &Context, state: StateDir, listen: SocketAddr) -> Result<Controller> {
    let token = context.var("CRUCIBLE_SERVE_TOKEN").map_or_else(Token::random, |token| Token::new(token.trim().into()));
    Ok(Controller::start(state, listen, token)?)
}
