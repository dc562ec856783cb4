"""The environment that tests run in: no keys, no exporters, no proxies and no downloads."""

import importlib.util
import os
import re
from pathlib import Path

OUTSIDE = dict(os.environ)
"""The variables as pytest found them, for a child that must reach a package index."""

_THE_USERS_OWN = re.compile(
    r"^(OTEL|PYAGENT|OPENAI|ANTHROPIC|LITELLM|AZURE|AWS|GOOGLE|GEMINI|VERTEX|VERTEXAI|OLLAMA|RESTATE)_"
    r"|_(API_KEY|API_BASE|BASE_URL|TOKEN|PROXY)$",
    re.IGNORECASE,
)


def isolate():
    for name in list(filter(_THE_USERS_OWN.search, os.environ)):
        del os.environ[name]
    litellm = Path(importlib.util.find_spec("litellm").origin).parent
    guard = Path(__file__).parent / "offline"
    os.environ.update(
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        TIKTOKEN_CACHE_DIR=str(litellm / "litellm_core_utils" / "tokenizers"),
        PYTHON_DOTENV_DISABLED="1",  # litellm would load the keys in a .env file.
        HF_HUB_DISABLE_IMPLICIT_TOKEN="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        PYTHONPATH=os.pathsep.join(filter(None, [str(guard), os.environ.get("PYTHONPATH")])),
    )
    import tests.support.offline.sitecustomize  # noqa: F401
