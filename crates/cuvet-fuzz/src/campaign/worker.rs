//! One thread of a campaign. The candidates of its reductions ride along with its new programs.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Campaign;
use super::ledger::{Batch, Ledger};
use super::progress::Progress;
use crate::batch_runner::TOO_SLOW;
use crate::cause::{Cause, Shape};
use crate::finding::Exhibit;
use crate::proofs::{Proofs, is_chosen};
use crate::{BatchRunner, Language, Outcome, Program, ProofOutcome, Reduction, Result, Sample};

/// With more reductions than this at their later rounds, new programs wait.
const MAX_REDUCTIONS: usize = 24;
/// About what it takes to finish reductions with no new programs: their rounds, and the confirmation of each.
const ROUNDS_TAKE: Duration = Duration::from_secs(15);
const EACH_TAKES: Duration = Duration::from_secs(2);

struct Suspect {
    place: u64,
    reduction: Reduction,
    /// Once it is sliced: the finding that it looks like, if any.
    lookalike: Option<Option<usize>>,
}

pub(super) struct Worker<'a> {
    campaign: &'a Campaign,
    batch_runner: BatchRunner,
    ledger: &'a Mutex<Ledger>,
    progress: &'a Progress,
    suspects: Vec<Suspect>,
}

impl Suspect {
    fn cause(&self) -> Cause {
        Cause { symptom: self.reduction.fault().symptom.clone(), shape: Shape::of(self.reduction.best()) }
    }
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        campaign: &'a Campaign,
        batch_runner: BatchRunner,
        ledger: &'a Mutex<Ledger>,
        progress: &'a Progress,
    ) -> Self {
        Self { campaign, batch_runner, ledger, progress, suspects: Vec::new() }
    }

    pub(super) fn run(mut self) -> Result<()> {
        while !self.is_over() {
            let is_busy = self.suspects.iter().filter(|suspect| suspect.lookalike.is_some()).count() > MAX_REDUCTIONS;
            let count = self.suspects.len() as u32;
            let reserve = ROUNDS_TAKE * count.min(1) + EACH_TAKES * count;
            let batch = if is_busy { None } else { self.ledger.lock().next_batch(reserve) };
            match batch {
                Some(Batch::Fresh(language, _) | Batch::Suspects(language, _)) => self.turn(language, batch)?,
                None if self.suspects.is_empty() => break,
                None => {
                    [Language::Ptx, Language::Cuda].into_iter().try_for_each(|language| self.turn(language, None))?
                }
            }
            let mut ledger = self.ledger.lock();
            ledger.save()?;
            self.progress.show(ledger.status());
        }
        Ok(())
    }

    fn is_over(&self) -> bool {
        self.ledger.lock().is_over()
    }

    /// Tests the batch, and takes each reduction in its language a round further.
    fn turn(&mut self, language: Language, batch: Option<Batch>) -> Result<()> {
        let (started, run) = (Instant::now(), self.ledger.lock().run().clone());
        let places = match &batch {
            Some(Batch::Fresh(_, places)) => places.clone().collect(),
            Some(Batch::Suspects(_, places)) => places.clone(),
            None => Vec::new(),
        };
        let generate = |&place: &u64| Program::generate(language, self.batch_runner.arch(), run.program_seed(place));
        let programs: Vec<Program> = places.iter().map(generate).collect();
        let mut samples: Vec<Sample> = programs.iter().map(Program::sample).collect();
        let mut waiting = Vec::new();
        for mut suspect in
            self.suspects.extract_if(.., |one| one.reduction.best().language() == language).collect::<Vec<_>>()
        {
            let start = samples.len();
            if suspect.reduction.fault().symptom.is_wrong_code() {
                samples.extend(suspect.reduction.round().into_iter().map(Program::sample));
            }
            waiting.push((suspect, start..samples.len()));
        }
        let chosen = Vec::from_iter(programs.iter().enumerate().filter(|one| is_chosen(language, places[one.0])));
        let (outcomes, proofs) = self.batch_runner.test_and_prove(&Vec::from_iter(&samples), &chosen)?;
        if let Some(batch) = batch {
            self.take_in(&batch, places.into_iter().zip(programs), &samples, &outcomes, proofs)?;
        }
        for (mut suspect, round) in waiting {
            if !suspect.reduction.fault().symptom.is_wrong_code() {
                self.reduce_breakage(suspect)?;
            } else if round.is_empty() {
                self.file(suspect)?;
            } else if let Some(index) = round.clone().find(|&index| outcomes[index].is_unchecked_as(TOO_SLOW)) {
                // Its later candidates would hang the compiler again, and take the campaign's time.
                let mut ledger = self.ledger.lock();
                ledger.run().tally(language).settled(suspect.place);
                ledger.count_unchecked(&format!("during a reduction the compiler {TOO_SLOW}"), &samples[index])?;
            } else {
                suspect.reduction.learn(&outcomes[round]);
                let kept = self.vet(suspect)?;
                self.suspects.extend(kept);
            }
        }
        self.ledger.lock().spend(language, started.elapsed());
        Ok(())
    }

    fn take_in(
        &mut self,
        batch: &Batch,
        programs: impl Iterator<Item = (u64, Program)>,
        samples: &[Sample],
        outcomes: &[Outcome],
        mut proofs: Proofs,
    ) -> Result<()> {
        let (mut ledger, mut faulty) = (self.ledger.lock(), Vec::new());
        for (index, (place, program)) in programs.enumerate() {
            let (sample, proof) = (&samples[index], proofs.remove(&index));
            if let Some(proof) = proof.as_ref().filter(|_| matches!(batch, Batch::Fresh(..))) {
                ledger.run().tally(sample.language).count_proof(proof);
            }
            let reduction = match (&outcomes[index], proof) {
                (Outcome::Faulty(fault), _) => Reduction::new(program, fault.clone()),
                (_, Some(ProofOutcome::Refuted(hinted, fault))) => Reduction::new(*hinted, fault),
                (outcome, _) => {
                    if let Outcome::Unchecked(reason) = outcome {
                        ledger.count_unchecked(reason, sample)?;
                    }
                    ledger.run().tally(sample.language).settled(place);
                    continue;
                }
            };
            faulty.push(place);
            self.suspects.push(Suspect { place, reduction, lookalike: None });
        }
        if let Batch::Fresh(language, places) = batch {
            ledger.run().tally(*language).tested(places, &faulty);
        }
        Ok(())
    }

    /// `None` if it is put down to a known fault.
    fn vet(&self, mut suspect: Suspect) -> Result<Option<Suspect>> {
        let mut ledger = self.ledger.lock();
        // A fault may become known while many of its programs are being reduced.
        if suspect.lookalike.flatten().is_none() {
            let lookalike = *suspect.lookalike.insert(ledger.lookalike(&suspect.cause()));
            if let Some(finding) = lookalike.filter(|&finding| ledger.may_skip(finding)) {
                return settle(&mut ledger, &suspect, finding).map(|()| None);
            }
        }
        Ok(Some(suspect))
    }

    /// Code that cannot be built would spoil a module, so each candidate is built alone.
    fn reduce_breakage(&mut self, suspect: Suspect) -> Result<()> {
        let Some(mut suspect) = self.vet(suspect)? else { return Ok(()) };
        while !self.is_over() {
            let samples: Vec<Sample> = suspect.reduction.round().into_iter().map(Program::sample).collect();
            if samples.is_empty() {
                return self.file(suspect);
            }
            let outcomes =
                samples.iter().map(|sample| self.batch_runner.try_building(sample)).collect::<Result<Vec<_>>>()?;
            suspect.reduction.learn(&outcomes);
        }
        Ok(())
    }

    fn file(&self, suspect: Suspect) -> Result<()> {
        let (cause, sample, target) = (suspect.cause(), suspect.reduction.best().sample(), &self.campaign.target);
        let is_wanted = self.ledger.lock().folder.wants(&cause);
        let confirm = || Exhibit::confirm(&self.batch_runner, target, sample.clone(), suspect.reduction.fault());
        let exhibit = is_wanted.then(confirm).transpose()?;
        let mut ledger = self.ledger.lock();
        let known = ledger.folder.findings.len();
        let finding = match (exhibit, ledger.folder.finding_for(&cause)) {
            (Some(Ok(exhibit)), _) => ledger.folder.add_exhibit(cause.clone(), exhibit)?,
            (None, Some(finding)) => {
                ledger.folder.add_other(finding, target.clone(), sample);
                finding
            }
            (unconfirmed, _) => {
                ledger.run().tally(sample.language).settled(suspect.place);
                return ledger.count_unchecked(&unconfirmed.and_then(Result::err).unwrap_or_default(), &sample);
            }
        };
        ledger.folder.findings[finding].guises.insert(Shape::of(suspect.reduction.guise()));
        if let Some(lookalike) = suspect.lookalike.flatten() {
            ledger.review(lookalike, lookalike == finding);
        }
        settle(&mut ledger, &suspect, finding)?;
        if finding == known {
            self.progress.say(&format!("found {}: {}", ledger.folder.findings[finding].name, cause.symptom));
            ledger.folder.save_page()?;
        }
        Ok(())
    }
}

fn settle(ledger: &mut Ledger, suspect: &Suspect, finding: usize) -> Result<()> {
    ledger.run().tally(suspect.reduction.best().language()).settled(suspect.place);
    let run = ledger.run().name();
    ledger.folder.count_hit(finding, run)
}
