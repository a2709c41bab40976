# Deploys Rowcall's flows to your own Prefect server, for a process work pool named rowcall; see docs/prefect.md.
# ROWCALL_WORKSPACE is the workspace's folder as the worker sees it; unset, it is the folder that you deploy from.
name: rowcall

definitions:
  common: &common
    work_pool: {name: rowcall}
    parameters: {workspace: "{{ $ROWCALL_WORKSPACE }}"}

deployments:
  - {name: ingest, entrypoint: rowcall.flows.tracked.ingest, <<: *common}
  - {name: backfill, entrypoint: rowcall.flows.tracked.backfill, <<: *common}
  - {name: replay, entrypoint: rowcall.flows.tracked.replay, <<: *common}
  - {name: revert, entrypoint: rowcall.flows.tracked.revert, <<: *common}
  - {name: reload, entrypoint: rowcall.flows.tracked.reload, <<: *common}
  - {name: rebuild, entrypoint: rowcall.flows.tracked.rebuild, <<: *common}
  - {name: report, entrypoint: rowcall.flows.tracked.report, <<: *common}
  - {name: deliver, entrypoint: rowcall.flows.tracked.deliver, <<: *common}
