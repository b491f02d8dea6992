"""`audit`: the whole chain and its controls in one call, with a report."""

from intent_interp.analyses.auditing.experiment import audit, estimate_audit
from intent_interp.analyses.auditing.result import Audit

__all__ = ["Audit", "audit", "estimate_audit"]
