"""What any long-running library needs: threads, forks, pickles, caches and safe writing."""
