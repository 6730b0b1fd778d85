//! Lists a dataset's pages with their stamps, and renders any one of them.

use super::dates::list_page_dates;
use super::day_cache::DayCache;
use super::model_cache::ModelCache;
use super::stamps::{HistoryStamps, Stamp, compute_day_stamps};
use crate::care_sheet::{self, CareSheet};
use crate::day::{self, DayContext};
use crate::flags::{self, DatedFlag};
use crate::index::{Index, IndexedDay};
use crate::page::PageAddress;
use crate::study::{self, Member, StudyContext};
use crate::subject::{self, FittedHistory, SubjectContext};
use crate::{analyses, session};
use anyhow::Result;
use chrono::NaiveDate;
use maud::Html;
use operant_lab::review::Reviewer;
use operant_lab::{Dataset, History, Session, select_study_and_prior_sessions};
use operant_session::log::{SubjectId, current_local_time};
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

/// The number of flags that a subject's page shows.
const LATEST_FLAG_COUNT: usize = 10;

/// A page that has not been rendered.
pub(super) struct PageSpec<'s> {
    pub address: PageAddress,
    /// The stamp of everything that the page shows, including the addresses that it links to.
    pub stamp: Stamp,
    content: PageRenderArguments<'s>,
}

/// The arguments with which each kind of page is rendered.
enum PageRenderArguments<'s> {
    Day {
        date: NaiveDate,
        previous_date: Option<NaiveDate>,
        next_date: Option<NaiveDate>,
    },
    Subject {
        subject_index: usize,
        context: SubjectContext<'s>,
        flags: Vec<DatedFlag>,
    },
    CareSheet(&'s CareSheet<'s>),
    Session {
        session: &'s Session,
        flags: Vec<DatedFlag>,
    },
    Study {
        context: StudyContext<'s>,
        subject_indices: Vec<usize>,
    },
    Index(Index<'s>),
}

impl PageSpec<'_> {
    /// Returns whether this is a study's page, which uses the fits of its subjects' pages.
    pub(super) fn is_study_page(&self) -> bool {
        matches!(self.content, PageRenderArguments::Study { .. })
    }
}

/// A dataset, with the intermediate results that its pages share.
pub(super) struct Site<'d> {
    dataset: &'d Dataset,
    report_directory: &'d Path,
    /// The dataset's subjects. Their indices are those of its histories.
    subjects: Vec<&'d SubjectId>,
    /// The stamps of each subject's history.
    history_stamps: Vec<HistoryStamps>,
    /// The care sheets of each subject.
    care_sheets: Vec<Vec<CareSheet<'d>>>,
    /// The studies that have a session, and therefore a page.
    study_names: BTreeSet<String>,
    days: DayCache<'d>,
    models: ModelCache<'d>,
}

impl<'d> Site<'d> {
    /// Computes the stamps and flags of `dataset`, using those cached in `report_directory`.
    pub(super) fn new(dataset: &'d Dataset, report_directory: &'d Path) -> Result<Self> {
        let histories = &dataset.histories;
        let reviewer = Reviewer::new(dataset);
        let today = current_local_time().date_naive();
        let subjects: Vec<&SubjectId> = histories.keys().collect();
        let history_stamps: Vec<HistoryStamps> = subjects
            .par_iter()
            .map(|&subject| HistoryStamps::new(&histories[subject]))
            .collect::<Result<_>>()?;
        let care_sheets = subjects
            .par_iter()
            .map(|&subject| care_sheet::list_sheets(subject, &histories[subject], &reviewer, today))
            .collect();
        let dates = list_page_dates(dataset, &reviewer, today);
        let day_stamps = compute_day_stamps(dataset, &reviewer, &history_stamps, &dates);
        Ok(Self {
            dataset,
            report_directory,
            subjects,
            history_stamps,
            care_sheets,
            study_names: dataset
                .iter_sessions()
                .filter_map(Session::study)
                .cloned()
                .collect(),
            days: DayCache::load(report_directory, reviewer, day_stamps),
            models: ModelCache::new(dataset),
        })
    }

    /// Stores each day's flags for the next update.
    pub(super) fn write_flag_cache(&self) -> Result<()> {
        self.days.write_flags()
    }

    /// Returns every page. Each links only to others in the list.
    pub(super) fn list_pages(&self) -> Vec<PageSpec<'_>> {
        let mut pages = self.list_day_pages();
        let mut flags_by_subject = self.group_flags_by_subject();
        for (subject_index, subject) in self.subjects.iter().enumerate() {
            let flags = flags_by_subject.remove(subject).unwrap_or_default();
            pages.push(self.create_subject_page(subject_index, &flags));
            pages.extend(self.list_care_pages(subject_index));
            pages.extend(self.list_session_pages(subject_index, &flags));
        }
        for name in &self.study_names {
            pages.push(self.create_study_page(name));
        }
        pages.push(self.create_index_page());
        pages
    }

    /// Returns each subject's flags, with the latest date first.
    fn group_flags_by_subject(&self) -> HashMap<&SubjectId, Vec<&DatedFlag>> {
        let mut groups: HashMap<_, Vec<_>> = HashMap::new();
        for day in self.days.flags_by_date.values().rev() {
            for flag in &day.flags {
                groups.entry(&flag.subject).or_default().push(flag);
            }
        }
        groups
    }

    fn list_day_pages(&self) -> Vec<PageSpec<'_>> {
        let mut pages = Vec::new();
        let mut previous_date = None;
        let mut days = self.days.flags_by_date.iter().peekable();
        while let Some((&date, day)) = days.next() {
            let next_date = days.peek().map(|(date, _)| **date);
            pages.push(PageSpec {
                address: PageAddress::for_day(date),
                stamp: Stamp::new((&day.stamp, previous_date, next_date, &self.study_names)),
                content: PageRenderArguments::Day {
                    date,
                    previous_date,
                    next_date,
                },
            });
            previous_date = Some(date);
        }
        pages
    }

    fn create_subject_page(&self, subject_index: usize, flags: &[&DatedFlag]) -> PageSpec<'_> {
        let context = self.create_subject_context(subject_index);
        let flags: Vec<_> = flags
            .iter()
            .copied()
            .take(LATEST_FLAG_COUNT)
            .cloned()
            .collect();
        PageSpec {
            address: PageAddress::for_subject(context.subject),
            stamp: Stamp::new((
                &self.history_stamps[subject_index].full_history,
                &context,
                &flags,
            )),
            content: PageRenderArguments::Subject {
                subject_index,
                context,
                flags,
            },
        }
    }

    fn create_subject_context(&self, subject_index: usize) -> SubjectContext<'d> {
        let subject = self.subjects[subject_index];
        let history = self.dataset.histories[subject_index].view();
        let sheets = &self.care_sheets[subject_index];
        let mut context = SubjectContext {
            subject,
            enrolled_study_names: Vec::new(),
            is_blind: history.has_blind_session(),
            care_sheet_months: sheets.iter().map(|sheet| sheet.month).collect(),
        };
        for study in &self.dataset.snapshot.studies.valid {
            if study.find_member(subject).is_some() {
                context.enrolled_study_names.push(&study.name);
                context.is_blind |= study.blind && !history.is_unblinded(&study.name);
            }
        }
        context
    }

    fn list_care_pages(&self, subject_index: usize) -> Vec<PageSpec<'_>> {
        let mut pages = Vec::new();
        for sheet in &self.care_sheets[subject_index] {
            pages.push(PageSpec {
                address: PageAddress::for_care_sheet(sheet.subject, sheet.month),
                stamp: Stamp::new(sheet),
                content: PageRenderArguments::CareSheet(sheet),
            });
        }
        pages
    }

    fn list_session_pages(
        &self,
        subject_index: usize,
        subject_flags: &[&DatedFlag],
    ) -> Vec<PageSpec<'_>> {
        let sessions = &self.dataset.histories[subject_index].sessions;
        let stamps = &self.history_stamps[subject_index].sessions;
        let mut pages = Vec::new();
        for (session, stamp) in sessions.iter().zip(stamps) {
            let mut flags = Vec::new();
            for &flag in subject_flags {
                if flag.applies_to(session) {
                    flags.push(flag.clone());
                }
            }
            pages.push(PageSpec {
                address: PageAddress::for_session(session),
                stamp: Stamp::new((stamp, &flags)),
                content: PageRenderArguments::Session { session, flags },
            });
        }
        pages
    }

    fn create_study_page<'s>(&'s self, name: &'s str) -> PageSpec<'s> {
        let mut subject_indices = Vec::new();
        let mut history_stamps = Vec::new();
        for (subject_index, history) in self.dataset.histories.values().enumerate() {
            if history
                .sessions
                .iter()
                .any(|session| session.is_in_study(name))
            {
                subject_indices.push(subject_index);
                history_stamps.push(&self.history_stamps[subject_index].full_history);
            }
        }
        let context = StudyContext {
            name,
            main_model_index: self.find_main_model_index(name),
            statistics: analyses::read_statistics_section(
                self.report_directory,
                name,
                self.dataset.iter_sessions(),
            ),
        };
        let statistics_markup = context.statistics.clone().map(Html::into_string);
        PageSpec {
            address: PageAddress::for_study(name),
            stamp: Stamp::new((history_stamps, context.main_model_index, statistics_markup)),
            content: PageRenderArguments::Study {
                context,
                subject_indices,
            },
        }
    }

    /// Returns the index of the model of the first analysis in the file of the study `study_name`.
    fn find_main_model_index(&self, study_name: &str) -> Option<usize> {
        let studies = &self.dataset.snapshot.studies.valid;
        let study = studies.iter().find(|study| study.name == study_name)?;
        Some(study.analyses.first()?.model_index)
    }

    fn create_index_page(&self) -> PageSpec<'_> {
        let mut days = Vec::new();
        for (&date, day) in &self.days.flags_by_date {
            days.push(IndexedDay {
                date,
                has_flags: !day.flags.is_empty(),
            });
        }
        let index = Index {
            study_names: &self.study_names,
            subjects: self.subjects.clone(),
            days,
        };
        PageSpec {
            address: PageAddress::for_index(),
            stamp: Stamp::new(&index),
            content: PageRenderArguments::Index(index),
        }
    }

    /// Renders `page` as an HTML document. Fails if a session cannot be read or plotted.
    pub(super) fn render_page(&self, page: &PageSpec) -> Result<String> {
        match &page.content {
            &PageRenderArguments::Day {
                date,
                previous_date,
                next_date,
            } => {
                let context = DayContext {
                    previous_date,
                    next_date,
                    previous_day_flags_section: self.render_previous_flags(previous_date),
                    study_names: self.study_names.clone(),
                };
                Ok(day::render_page(self.days.get_review(date), &context))
            }
            PageRenderArguments::Subject {
                subject_index,
                context,
                flags,
            } => {
                let models = self.models.get_or_fit(*subject_index)?;
                subject::render_page(
                    context,
                    models,
                    flags::render_section("Latest flags", flags),
                )
            }
            PageRenderArguments::CareSheet(sheet) => Ok(sheet.render_page()),
            PageRenderArguments::Session { session, flags } => {
                session::render_page(session, flags::render_section("Flags", flags))
            }
            PageRenderArguments::Study {
                context,
                subject_indices,
            } => self.render_study_page(context, subject_indices),
            PageRenderArguments::Index(index) => Ok(index.render_page()),
        }
    }

    fn render_previous_flags(&self, previous_date: Option<NaiveDate>) -> Html {
        let Some(date) = previous_date else {
            return Html::default();
        };
        flags::render_section("The day before", &self.days.flags_by_date[&date].flags)
    }

    fn render_study_page(
        &self,
        context: &StudyContext,
        subject_indices: &[usize],
    ) -> Result<String> {
        let mut samples = Vec::new();
        for &subject_index in subject_indices {
            samples.push(restrict_history_to_study(
                &self.dataset.histories[subject_index],
                context.name,
            ));
        }
        let sample_models: Vec<Option<FittedHistory>> = samples
            .par_iter()
            .map(|sample| sample.as_ref().map(FittedHistory::fit_models).transpose())
            .collect::<Result<_>>()?;
        let members: Vec<Member> = subject_indices
            .par_iter()
            .zip(&sample_models)
            .map(|(&subject_index, models)| self.create_member(subject_index, models.as_ref()))
            .collect::<Result<_>>()?;
        study::render_page(context, &members)
    }

    /// Returns the subject with `sample_models`, or else with the fits to its whole history.
    fn create_member<'m>(
        &'m self,
        subject_index: usize,
        sample_models: Option<&'m FittedHistory<'m>>,
    ) -> Result<Member<'m>> {
        let models = match sample_models {
            Some(models) => models,
            None => self.models.get_or_fit(subject_index)?,
        };
        Ok(Member {
            subject: self.subjects[subject_index],
            models,
        })
    }
}

/// Returns the part of `history` that the study `study_name` analyses, or `None` if that is all.
fn restrict_history_to_study(history: &History, study_name: &str) -> Option<History> {
    if history
        .sessions
        .iter()
        .all(|session| session.is_in_study(study_name))
    {
        return None;
    }
    let mut sample = history.clone();
    sample.sessions = select_study_and_prior_sessions(study_name, &history.sessions);
    Some(sample)
}
