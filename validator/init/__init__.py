"""`validator init`: drafting a manifest and a study.yaml for a folder of scans."""

from validator.init.draft import Draft, draft_study

__all__ = ["Draft", "draft_study"]
