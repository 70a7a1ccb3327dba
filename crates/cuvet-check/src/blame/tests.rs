//! One test for each row of the tables in `docs/explanation/verdicts.md`.

use Compiler::{OlderRelease, Own, PinnedClang, PinnedNvcc};
use PtxBuild::{Optimised, Shipped, Unoptimised, WithoutRestrict, WithoutStrictAliasing};
use Question::*;
use cuvet_report::{Gap, Reason, Rule};

use super::*;

/// Blames with `answers` for the questions that they cover, and `No` for any other that is asked.
fn decide(mut evidence: Evidence, answers: &[(Question, Answer)]) -> Blames {
    loop {
        let question = match blame(&evidence) {
            Ok(blames) => {
                let unasked = answers.iter().find(|(question, _)| !evidence.answers.contains_key(question));
                assert_eq!(unasked, None, "{blames:?}");
                return blames;
            }
            Err(question) => question,
        };
        let answer = answers.iter().find(|given| given.0 == question).map_or(No, |given| given.1);
        assert_eq!(evidence.answers.insert(question, answer), None);
    }
}

/// A launch from nvcc whose levels all agree.
fn agreeing() -> Evidence {
    let same = || Some(Agreement::Same.into());
    Evidence { family: Some(Family::Nvcc), source_vs_ptx: same(), ptx_vs_sass: same(), ..Evidence::default() }
}

fn from_clang(evidence: Evidence) -> Evidence {
    Evidence { family: Some(Family::Clang), ..evidence }
}

fn without_clang(evidence: Evidence) -> Evidence {
    Evidence {
        lacks_clang: Some(crate::evidence::Loss { why: "it cannot read the file".into(), is_gap: true }),
        ..evidence
    }
}

fn ptx_differs() -> Evidence {
    Evidence { source_vs_ptx: Some(Agreement::Differs.into()), ..agreeing() }
}

fn sass_differs() -> Evidence {
    Evidence { ptx_vs_sass: Some(Agreement::Differs.into()), ..agreeing() }
}

fn mismatch(has_same_members: bool) -> Evidence {
    Evidence { layout: Some(LayoutMismatch { has_same_members }), ptx_errors: race(), ..sass_differs() }
}

fn race() -> Vec<cuvet_report::Finding> {
    vec![Rule::SharedRace.error("races")]
}

fn fault() -> Option<cuvet_report::Finding> {
    Some(Rule::OutOfBounds.error("faults"))
}

fn right(compiler: Compiler, build: PtxBuild, answer: Answer) -> (Question, Answer) {
    (SidesWithSource(ReferenceBuild(compiler, build)), answer)
}

const CLANG_IS_RIGHT: (Question, Answer) = (SidesWithSource(CLANG), Yes);
const SCHEDULE: Nondeterminism = Nondeterminism::Schedule;
const NEWEST: ReferenceBuild = ReferenceBuild(PinnedNvcc, Shipped);
const OLDER: ReferenceBuild = ReferenceBuild(OlderRelease, Unoptimised);
const STALE_PTX: (Question, Answer) = (ReadsStale(Variant::Ptx), Yes);
const HAS_SOURCE: (Question, Answer) = (CanBuild(ReferenceBuild::SOURCE), Yes);

/// Each row names the one level that is blamed.
macro_rules! rows {
    ($($name:ident: $evidence:expr, $answers:expr => $level:ident: $blame:expr;)+) => {$(
        #[test]
        fn $name() {
            assert_eq!(decide($evidence, &$answers), Blames { $level: $blame, ..Blames::default() });
        }
    )+};
}

rows! {
    levels_that_agree_are_clean: agreeing(), [] => ptx: Blame::Nobody;
    an_error_in_the_ptx_is_the_sources:
        Evidence { ptx_errors: race(), ..agreeing() }, [] => ptx: Blame::Source(Cause::Sanitizers);
    an_error_at_the_source_level_rules_out_the_front_end:
        Evidence { source_errors: race(), ..ptx_differs() }, [] => ptx: Blame::Source(Cause::Sanitizers);
    a_failure_at_every_level_is_the_sources:
        Evidence { ptx_failure: fault(), ..agreeing() }, [] => ptx: Blame::Source(Cause::Failure);
    a_failure_that_optimisation_hides_is_the_sources:
        Evidence { source_failure: fault(), ..ptx_differs() }, [] => ptx: Blame::Source(Cause::HiddenFailure);
    a_misaligned_vector_is_the_sources:
        Evidence { ptx_failure: fault(), is_failure_the_sources: true, ..ptx_differs() }, []
        => ptx: Blame::Source(Cause::Failure);
    a_replay_that_alone_fails_is_not_clean:
        Evidence { is_failure_the_sources: true, ..ptx_differs() }, []
        => ptx: Blame::Inconclusive(Doubt::MayVary(SCHEDULE));

    a_latent_error_counts_once_optimisation_changes_the_result:
        Evidence { latent_errors: race(), ..ptx_differs() }, [] => ptx: Blame::Source(Cause::LatentError);
    a_latent_error_that_changes_nothing_is_clean:
        Evidence { latent_errors: race(), ..agreeing() }, [] => ptx: Blame::Nobody;
    unrelated_types_are_the_sources:
        ptx_differs(), [right(PinnedClang, Optimised, No), right(PinnedClang, WithoutStrictAliasing, Yes)]
        => ptx: Blame::Source(Cause::StrictAliasing);
    unrelated_types_are_the_sources_under_clang:
        from_clang(ptx_differs()), [right(Own, WithoutStrictAliasing, Yes)] => ptx: Blame::Source(Cause::StrictAliasing);
    restrict_that_misleads_two_optimisers_is_the_sources:
        ptx_differs(), [(HasUncheckedRestrict, Yes), right(Own, WithoutRestrict, Yes), right(PinnedClang, Optimised, No)]
        => ptx: Blame::Source(Cause::RestrictAliasing);
    restrict_that_misleads_one_optimiser_is_a_tie:
        ptx_differs(), [(HasUncheckedRestrict, Yes), right(Own, WithoutRestrict, Yes), right(PinnedClang, Optimised, Yes)]
        => ptx: Blame::Inconclusive(Doubt::Restrict);
    ldg_of_written_memory_is_the_sources:
        ptx_differs(), [STALE_PTX, HAS_SOURCE, (ReadsStale(Variant::SOURCE), Yes)]
        => ptx: Blame::Source(Cause::StaleRead(Variant::SOURCE));
    a_constant_load_that_only_the_optimiser_makes_is_a_tie:
        ptx_differs(), [STALE_PTX, HAS_SOURCE] => ptx: Blame::Inconclusive(Doubt::StaleReadOnlyInPtx);
    two_optimisers_that_agree_are_a_tie:
        ptx_differs(), [(SidesWithPtx(ReferenceBuild(PinnedClang, Optimised)), Yes)]
        => ptx: Blame::Inconclusive(Doubt::OptimisersAgree);

    the_unoptimised_build_and_clang_blame_the_front_end:
        ptx_differs(), [CLANG_IS_RIGHT] => ptx: Blame::FrontEnd(Witnesses::UnoptimisedAnd(CLANG));
    the_pinned_nvcc_stands_in_for_clang:
        ptx_differs(), [(SidesWithSource(NVCC), Yes)] => ptx: Blame::FrontEnd(Witnesses::UnoptimisedAnd(NVCC));
    without_clangs_checks_a_newer_optimiser_has_to_be_right:
        without_clang(ptx_differs()), [(SidesWithSource(NEWEST), Yes)]
        => ptx: Blame::FrontEnd(Witnesses::UnoptimisedAnd(NEWEST));
    clang_that_sides_with_the_ptx_is_a_tie:
        ptx_differs(), [(SidesWithPtx(CLANG), Yes)] => ptx: Blame::Inconclusive(Doubt::ClangSidesWithPtx);
    one_witness_is_not_enough: ptx_differs(), [] => ptx: Blame::Inconclusive(Doubt::NoTieBreaker);
    a_fault_that_only_the_ptx_has_is_not_the_sources:
        Evidence { ptx_failure: fault(), ..ptx_differs() }, [] => ptx: Blame::Inconclusive(Doubt::NoTieBreaker);
    a_race_that_only_the_ptx_has_is_held_against_the_front_end:
        Evidence { ptx_errors: race(), are_errors_only_in_ptx: true, ..ptx_differs() }, [CLANG_IS_RIGHT]
        => ptx: Blame::FrontEnd(Witnesses::UnoptimisedAnd(CLANG));
    such_a_race_is_not_clean_where_the_difference_is_legal:
        Evidence { ptx_errors: race(), are_errors_only_in_ptx: true, ..agreeing() }, []
        => ptx: Blame::Inconclusive(Doubt::ErrorOnlyInPtx);
    a_variation_that_did_not_end_spares_the_front_end:
        Evidence { source_vs_ptx: Some(Agreement::MayDiffer(SCHEDULE).into()), ..agreeing() }, []
        => ptx: Blame::Inconclusive(Doubt::MayVary(SCHEDULE));
    a_dropped_sanitizer_spares_the_front_end:
        Evidence { may_have_unseen_errors: true, ..ptx_differs() }, [] => ptx: Blame::Inconclusive(Doubt::UnseenErrors);

    but_not_if_the_source_level_passes_them_all:
        Evidence { may_have_unseen_errors: true, ..ptx_differs() }, [(SourceIsFaultless, Yes), (SidesWithSource(CLANG), Yes)]
        => ptx: Blame::FrontEnd(Witnesses::UnoptimisedAnd(CLANG));

    both_families_blame_a_fault_at_every_level:
        agreeing(), [(Dissents(CLANG), Yes), (Seconds(NVCC), Yes)] => ptx: Blame::FrontEnd(Witnesses::Two(CLANG, NVCC));
    both_families_blame_a_fault_of_clangs:
        from_clang(agreeing()), [(CanBuild(NVCC), Yes), (Dissents(NVCC), Yes), (Seconds(CLANG), Yes)]
        => ptx: Blame::FrontEnd(Witnesses::Two(NVCC, CLANG));
    the_hosts_layout_breaks_a_tie:
        agreeing(), [(Dissents(CLANG), Yes), (DissenterReadsArguments, Yes), (DissenterKeepsLayout, Yes)]
        => ptx: Blame::FrontEnd(Witnesses::HostLayoutAnd(CLANG));
    an_older_release_breaks_a_tie:
        agreeing(), [(Dissents(CLANG), Yes), (DissenterReadsArguments, Yes), (Seconds(OLDER), Yes)]
        => ptx: Blame::FrontEnd(Witnesses::Two(CLANG, OLDER));
    a_newer_release_stands_in_for_the_other_family:
        without_clang(agreeing()), [(IsNewer(PinnedNvcc), Yes), (Dissents(NVCC), Yes), (Seconds(NEWEST), Yes)]
        => ptx: Blame::FrontEnd(Witnesses::Two(NVCC, NEWEST));
    a_lone_dissent_blames_nobody:
        agreeing(), [(Dissents(CLANG), Yes), (DissenterReadsArguments, Yes)] => ptx: Blame::LoneDissent(CLANG);
    files_that_test_for_a_compiler_blame_nobody:
        agreeing(), [(Dissents(CLANG), Yes), (TestsForCompiler, Yes)] => ptx: Blame::Nobody;

    a_type_with_other_members_is_the_sources: mismatch(false), [] => ptx: Blame::Source(Cause::Layout);
    a_layout_that_both_families_give_is_the_sources:
        mismatch(true), [(AgreesWithHost(PinnedClang), No)] => ptx: Blame::Source(Cause::Layout);
    a_layout_that_one_compiler_gives_is_the_front_ends:
        mismatch(true), [(AgreesWithHost(PinnedClang), Yes)] => ptx: Blame::FrontEnd(Witnesses::HostTypesAnd(PinnedClang));
    a_layout_that_no_other_family_can_judge_is_a_tie:
        mismatch(true), [(AgreesWithHost(PinnedClang), Unknown)] => ptx: Blame::Inconclusive(Doubt::Layout);

    threads_that_exchange_through_restrict_are_at_fault:
        ptx_differs(), [(ExchangesThroughRestrict, Yes), right(Own, WithoutRestrict, Yes)]
        => ptx: Blame::Source(Cause::RestrictExchange);
    a_race_that_went_the_same_way_does_not_excuse_the_front_end:
        Evidence { ptx_errors: race(), ..ptx_differs() }, [(HasSameOrder(Variant::Ptx), Yes), CLANG_IS_RIGHT]
        => ptx: Blame::FrontEnd(Witnesses::UnoptimisedAnd(CLANG));
    a_silenced_race_does_not_make_a_difference_clean:
        Evidence { ptx_errors: race(), are_errors_silenced: true, ..ptx_differs() }, []
        => ptx: Blame::Inconclusive(Doubt::SilencedError);
    an_exact_function_breaks_a_tie_between_the_families:
        agreeing(), [(Dissents(CLANG), Yes), (DissenterReadsArguments, Yes), (DissenterIsExact, Yes)]
        => ptx: Blame::FrontEnd(Witnesses::DefinitionAnd(CLANG));
    a_difference_in_the_sass_is_ptxass: sass_differs(), [] => sass: Blame::Ptxas;
    a_missing_wait_is_ptxass: Evidence { lacks_wait: true, ..agreeing() }, [] => waits: Blame::Ptxas;
    a_variation_that_did_not_end_spares_ptxas:
        Evidence { ptx_vs_sass: Some(Agreement::MayDiffer(SCHEDULE).into()), ..agreeing() }, []
        => sass: Blame::Inconclusive(Doubt::MayVary(SCHEDULE));
    a_warning_of_order_spares_ptxas:
        Evidence { ptx_warnings: race(), ..sass_differs() }, [] => sass: Blame::Inconclusive(Doubt::UnpromisedOrder);
    a_warning_alone_is_clean:
        Evidence { ptx_warnings: race(), ..agreeing() }, [] => ptx: Blame::Nobody;
    a_dropped_sanitizer_spares_ptxas:
        Evidence { may_have_unseen_errors: true, ..sass_differs() }, [] => sass: Blame::Inconclusive(Doubt::UnseenErrors);
    a_failed_search_for_stale_reads_spares_ptxas:
        sass_differs(), [(ReadsStale(Variant::Ptx), Unknown)] => sass: Blame::Inconclusive(Doubt::StaleReadUnknown);
    a_stale_read_in_bare_ptx_is_the_users: sass_differs(), [STALE_PTX] => sass: Blame::Source(Cause::StaleRead(Variant::Ptx));
    sass_that_cannot_run_is_inconclusive:
        Evidence { ptx_vs_sass: Some(Agreement::Unknown(Gap::new(Reason::Unsupported, "", "").into()).into()), ..agreeing() }, []
        => sass: Blame::Inconclusive(Doubt::NotRun);
    a_link_that_cannot_be_repeated_spares_ptxas:
        Evidence { is_sass_of_other_ptx: true, ..sass_differs() }, [] => sass: Blame::Inconclusive(Doubt::LinkTime);
    a_gpu_that_is_right_spares_ptxas:
        Evidence { gpu_sides_with_ptx: true, ..sass_differs() }, [] => sass: Blame::PtxasUnconfirmed;
    a_gpu_that_differs_is_named: Evidence { sass_vs_gpu: Some(Agreement::Differs.into()), ..agreeing() }, [] => gpu: Blame::Gpu;
    a_gpu_that_may_only_vary_is_inconclusive:
        Evidence { sass_vs_gpu: Some(Agreement::MayDiffer(SCHEDULE).into()), ..agreeing() }, []
        => gpu: Blame::Inconclusive(Doubt::MayVary(SCHEDULE));
}

#[test]
fn ptxas_is_not_blamed_for_ptx_that_has_an_error() {
    let blames = decide(Evidence { ptx_errors: race(), ..sass_differs() }, &[]);
    assert_eq!([blames.ptx, blames.sass], [Blame::Source(Cause::Sanitizers); 2]);
}

#[test]
fn an_error_in_the_source_does_not_excuse_a_missing_wait() {
    let blames = decide(Evidence { ptx_errors: race(), lacks_wait: true, ..agreeing() }, &[]);
    assert_eq!([blames.ptx, blames.waits], [Blame::Source(Cause::Sanitizers), Blame::Ptxas]);
}

#[test]
fn a_launch_whose_levels_agree_costs_one_more_opinion_and_no_other_build() {
    let mut evidence = agreeing();
    assert_eq!(blame(&evidence), Err(Dissents(CLANG)));
    evidence.answers.insert(Dissents(CLANG), No);
    assert_eq!(blame(&evidence), Ok(Blames::default()));
}

#[test]
fn a_race_excuses_the_sass_only_if_it_may_be_the_cause() {
    let racy = |are_errors_silenced| Evidence { ptx_errors: race(), are_errors_silenced, ..sass_differs() };
    assert_eq!(decide(racy(true), &[]).sass, Blame::Inconclusive(Doubt::SilencedError));
    for is_silenced in [false, true] {
        assert_eq!(decide(racy(is_silenced), &[(HasSameOrder(Variant::Sass), Yes)]).sass, Blame::Ptxas);
    }
}
