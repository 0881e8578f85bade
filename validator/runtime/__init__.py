"""What any long computation needs of its host: processes, a cluster, limits, files and progress."""
