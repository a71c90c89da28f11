//! `measure` and `regrade`: one reading.

use anyhow::Result;
use crucible_engine::base_of;
use crucible_manifest::Manifest;
use crucible_record::Purpose;

use super::serve;
use crate::args::{Measure, Regrade};
use crate::exit::Exit;
use crate::project::Context;

pub(super) fn measure(context: &Context, args: &Measure) -> Result<Exit> {
    let project = context.project(Manifest::load)?;
    let _page = serve::alongside(&project, &args.page)?;
    let (mut session, progress) = project.session()?;
    let candidates = project.candidates(None)?;
    let judge = project.judge(candidates.reference, None)?;
    let tree = match (&args.rev, &args.digest) {
        (Some(rev), _) => candidates.revision(rev)?,
        (None, Some(prefix)) => candidates.stored(session.store.resolve(prefix)?)?,
        (None, None) => candidates.working_tree()?,
    };
    let base = project.base(&candidates, tree, args.base.as_deref())?;
    let purpose = if args.fresh { Purpose::Fresh } else { Purpose::Measure };
    let verdict = judge.read(&mut session, candidates.digest(tree)?, base, purpose)?;
    progress.clear();
    project.show_verdict(&verdict)
}

pub(super) fn regrade(context: &Context, args: Regrade) -> Result<Exit> {
    let project = context.project(Manifest::load_for_stored)?;
    let (mut session, progress) = project.session()?;
    let digest = session.store.resolve(&args.digest)?;
    let candidates = project.candidates(Some(digest))?;
    // A broker elsewhere is matched against today's reference; it keeps the digest's own with what it built.
    let compared = context.broker_url().map(|_| project.candidates(None)).transpose()?;
    let judge = project.judge(compared.and_then(|today| today.reference), None)?;
    let base = match base_of(&session.log, digest)?.filter(|_| args.base.is_none()) {
        Some(base) => Some(base),
        None => project.base(&candidates, session.store.candidate(digest)?.source, args.base.as_deref())?,
    };
    let purpose = args.task.map_or(Purpose::Regrade, Purpose::RegradeTask);
    let verdict = judge.read(&mut session, digest, base, purpose)?;
    progress.clear();
    project.show_verdict(&verdict)
}
