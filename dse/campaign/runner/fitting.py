"""Fitting a finished campaign's models into its folder, on several cores."""

import warnings
from functools import cache, partial
from pathlib import Path

from dse.campaign.storage.records import load_study
from dse.progress import showing
from dse.study.measurements import Subject
from dse.study.settings import GEOMEAN
from dse.study.study import Study

#: Starting a process costs about as much as a fit, so each must have this many to make.
_FITS_A_PROCESS = 3
#: A process that has had nothing to do for this many seconds ends, so none outlives a `dse` that was killed.
_IDLE_SECONDS = 5


def fit_models(study: Study, folder: Path, workers: int) -> None:
    """Make the study's fits, if they are enough to share out. The summary finds them in the folder's cache."""
    if study.settings.screen_only or study.settings.only_listed:
        return
    subjects = [subject for subject in study.measured.subjects if subject[1] != GEOMEAN]
    subjects = [subject for subject in subjects if not study.models.fits.has(("estimates", *subject))]
    if (processes := min(workers, len(subjects) // _FITS_A_PROCESS)) < 2:
        return
    from loky import ProcessPoolExecutor

    means = [subject for subject in study.measured.subjects if subject[1] == GEOMEAN]
    pool = ProcessPoolExecutor(processes, timeout=_IDLE_SECONDS)
    with showing("Fitting", len(subjects) + len(means), "model") as progress, pool:
        for stage in (subjects, means):  # a geometric mean rests on its workloads' fits
            for _ in pool.map(partial(_fit, folder.absolute()), stage):
                progress.advance()


def _fit(folder: Path, subject: Subject) -> None:
    warnings.simplefilter("ignore")  # the main process gives them, when it uses the fit
    study = _opened(folder)
    study.answers.table(*subject)
    if subject[1] == study.measured.headline:
        study.models.learning_curve(*subject)  # for the report


@cache
def _opened(folder: Path) -> Study:
    return load_study(folder, store_fits=True)
