# Deploys Rowcall's flows to your own Prefect server; see docs/prefect.md.
# ROWCALL_WORKSPACE is the workspace's folder as the worker sees it, and ROWCALL_WORK_POOL a process pool.
name: rowcall

# The worker imports the installed package, so there is no code to pull.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $ROWCALL_WORKSPACE }}"

definitions:
  work_pool: &pool
    name: "{{ $ROWCALL_WORK_POOL }}"

deployments:
  - name: ingest
    entrypoint: rowcall.flows.tracked.ingest
    work_pool: *pool
  - name: backfill
    entrypoint: rowcall.flows.tracked.backfill
    work_pool: *pool
  - name: replay
    entrypoint: rowcall.flows.tracked.replay
    work_pool: *pool
  - name: rebuild
    entrypoint: rowcall.flows.tracked.rebuild
    work_pool: *pool
