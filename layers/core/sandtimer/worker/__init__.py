"""Runs a handler for each message. `schedule` has the rules, and `pool`, `poller` and `leases` have the threads.

The two workers differ in where handlers run: `thread_pool` for `Worker`, and `task_pool` for `AsyncWorker`.
"""
