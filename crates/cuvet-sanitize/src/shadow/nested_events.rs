//! Feeds the stream model with child launches and the bodies of conditional graph nodes.

use cuvet_debuginfo::CallSite;
use cuvet_device::memory::Allocation;
use cuvet_device::{Event, EventKind, NestedEvent, StreamPosition};
use cuvet_report::{Finding, Rule};

use super::history::{Access, Actor, Operation, Role};
use super::{ParentLog, ProcessShadow};
use crate::LaunchContext;

impl ProcessShadow {
    pub(super) fn follow_nested(&self, event: &NestedEvent, site: &CallSite) -> Vec<Finding> {
        match event {
            &NestedEvent::Issued { at, within, ref after, call } => {
                let streams = &mut *self.streams();
                streams.has_several = true;
                streams.clocks.issue_within(at, within, after.clone());
                streams.parents.issue(at, within, call);
            }
            NestedEvent::Joined { at, after } => self.streams().clocks.join(*at, after),
            NestedEvent::ConditionCreated(condition) => self.know(condition),
            NestedEvent::ConditionRead { at, condition } => return self.read_condition(*at, condition, site),
            NestedEvent::Abandoned => {}
        }
        Vec::new()
    }

    /// What device code allocates is not announced, and a copy or memset may be the first to touch it.
    pub(super) fn know_heap(&self, event: &Event) {
        let (ends, memory) = match &event.kind {
            EventKind::Copied { at, to, from, memory, .. } if at.is_nested() => ([to, from], memory),
            EventKind::Filled { at, to, memory, .. } if at.is_nested() => ([to, to], memory),
            _ => return,
        };
        ends.into_iter().filter_map(|end| memory.find(end.address)).for_each(|allocation| self.know(&allocation));
    }

    fn read_condition(&self, at: StreamPosition, condition: &Allocation, site: &CallSite) -> Vec<Finding> {
        let mut streams = self.streams();
        let Some(time) = streams.clocks.timestamp(at) else { return Vec::new() };
        let (actor, name) = (Actor::Transfer { is_small: false }, "a conditional node".into());
        let read = Access::new(condition.address(), Role::Read, [condition.range()].into_iter().collect());
        let races = streams.add(Operation { time, actor, call: site.clone(), name, lines: None }, vec![read], None);
        drop(streams);
        let mut findings = self.findings_of(races);
        if !self.unwritten(condition.range()).is_empty() {
            let finding = Rule::UninitializedGlobal.error("a conditional node tests a handle that nothing has set");
            let help = "help: create the handle with cudaGraphCondAssignDefault, or call cudaGraphSetConditional on every \
                        path before the node";
            findings.push(finding.at(self.suppressions.call_location(site)).with_note(help));
        }
        findings
    }

    /// For a launch whose threads have ended, and whose children are yet to run.
    pub(crate) fn add_parent(&self, context: &LaunchContext, log: ParentLog) {
        let streams = &mut *self.streams();
        let Some(time) = streams.clocks.timestamp(context.launch.at) else { return };
        let (actor, call) = (Actor::Launch { releases: false }, context.launch.site.clone());
        let (name, lines) = (context.name.into(), Some(context.lines.clone()));
        streams.parents.add(Operation { time, actor, call, name, lines }, log);
    }
}
