"""The sections of the report that follow page one."""
