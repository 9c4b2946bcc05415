from .api.built import Built as Built, KernelFacts as KernelFacts, ModelFacts as ModelFacts
from .api.campaigns import apply as apply, plan as plan
from .api.evaluating import evaluate as evaluate
from .api.flying import (
    cancel as cancel,
    cancel_window as cancel_window,
    deploy as deploy,
    move as move,
    probe as probe,
    rollback as rollback,
)
from .api.jobs import (
    build as build,
    check as check,
    demo as demo,
    init as init,
    rehearse as rehearse,
)
from .api.machine import (
    Finding as Finding,
    doctor as doctor,
    install_cuda as install_cuda,
    install_python36 as install_python36,
    start_twin as start_twin,
)
from .api.mission import fetch as fetch, files as files, history as history
from .api.results import (
    acknowledge as acknowledge,
    logs as logs,
    pull as pull,
    review as review,
    status as status,
    wait as wait,
    wait_all as wait_all,
)
from .api.service import (
    book as book,
    passes as passes,
    satellites as satellites,
    upload as upload,
    uploads as uploads,
    windows as windows,
)
from .campaigns import (
    CampaignAction as CampaignAction,
    CampaignPlan as CampaignPlan,
    UnservedPlace as UnservedPlace,
)
from .core.errors import (
    InputError as InputError,
    JobError as JobError,
    NoResultError as NoResultError,
    OutageError as OutageError,
    Problem as Problem,
    ServiceError as ServiceError,
    UpmassError as UpmassError,
)
from .core.progress import Progress as Progress
from .core.settings import Settings as Settings
from .host import InstalledCuda as InstalledCuda
from .job import job_schema as job_schema
from .networks import Disagreement as Disagreement, Evaluation as Evaluation, Score as Score
from .operations import (
    Acknowledged as Acknowledged,
    Cancelled as Cancelled,
    CaptureWindow as CaptureWindow,
    DeployedRun as DeployedRun,
    DeployError as DeployError,
    Deployment as Deployment,
    DeployOptions as DeployOptions,
    FileSent as FileSent,
    FilesOnBoard as FilesOnBoard,
    NoResult as NoResult,
    Pass as Pass,
    RunStatus as RunStatus,
    SatelliteFailure as SatelliteFailure,
    Status as Status,
    Uplink as Uplink,
    Waited as Waited,
)
from .results import (
    Cause as Cause,
    Condition as Condition,
    Device as Device,
    DiskAccount as DiskAccount,
    Estimate as Estimate,
    EstimatePart as EstimatePart,
    Event as Event,
    Figure as Figure,
    File as File,
    FileOnBoard as FileOnBoard,
    FolderAccount as FolderAccount,
    Gap as Gap,
    HeldOutput as HeldOutput,
    History as History,
    HistoryPlace as HistoryPlace,
    HistoryRun as HistoryRun,
    HistoryTotals as HistoryTotals,
    Line as Line,
    Loss as Loss,
    ModelRun as ModelRun,
    OutputPlot as OutputPlot,
    Pulled as Pulled,
    RefusedKey as RefusedKey,
    Report as Report,
    Sample as Sample,
    Step as Step,
    Table as Table,
    UnjoinedFile as UnjoinedFile,
    UnreadKey as UnreadKey,
    write_csv as write_csv,
    write_geojson as write_geojson,
    write_html as write_html,
    write_junit as write_junit,
)
from .tasking import (
    Satellite as Satellite,
    TaskingClient as TaskingClient,
    Upload as Upload,
    Window as Window,
)
from .twin import Quirks as Quirks, Twin as Twin

__version__: str
