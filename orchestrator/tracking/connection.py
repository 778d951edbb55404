"""Where MLflow keeps its data, and a client that neither phones home nor waits for a server that is down."""

import logging
import os
from typing import TYPE_CHECKING

from orchestrator.store.store import Store

if TYPE_CHECKING:
    from mlflow import MlflowClient

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}


def own_server() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def tracking_uri(store: Store) -> str:
    return own_server() or f"sqlite:///{store.mirrors / 'mlflow.db'}"


def connect(store: Store) -> "MlflowClient":
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow

    for name in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    if not own_server():
        _create_database(store)
    return mlflow.MlflowClient(tracking_uri(store))


def _create_database(store: Store) -> None:
    """MLflow's migrations cannot be resumed, so the database takes its name only once they are through."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    path = store.mirrors / "mlflow.db"
    if not path.exists():
        for leftover in store.mirrors.glob("mlflow-*.new*"):
            leftover.unlink()
        draft = store.mirrors / f"mlflow-{os.urandom(4).hex()}.new"
        SqlAlchemyStore(f"sqlite:///{draft}", (store.mirrors / "mlflow-artifacts").as_uri()).engine.dispose()
        draft.rename(path)
