name: Bisectrix
description: >-
  Runs the script in an issue across a package's releases, in sandboxes on this runner. It takes no
  token: give its job no permissions, and post its answer with action/post from another job.
inputs:
  options:
    description: Options as after /bisect, such as --package NAME --python 3.12.
    default: ""
  quiet:
    description: With true, nothing is posted unless there is an answer.
    default: "false"
outputs:
  status:
    description: still_fails, fixed, not_reproduced or needs_information; empty if it could not run.
    value: ${{ steps.triage.outputs.status }}
  fixed-in:
    description: The release that fixed it, if the status is fixed.
    value: ${{ steps.triage.outputs.fixed-in }}
runs:
  using: composite
  steps:
    - name: Install Bisectrix
      shell: bash
      run: |
        mkdir -p "$RUNNER_TEMP/bisectrix" && cd "$RUNNER_TEMP/bisectrix"
        python3 -m venv venv
        venv/bin/pip install --quiet -c "$GITHUB_ACTION_PATH/requirements-dev.txt" uv
        venv/bin/uv pip install --quiet --python venv -c "$GITHUB_ACTION_PATH/requirements-dev.txt" "$GITHUB_ACTION_PATH"
    # Only wheels, Pythons and environments, which a script sees read-only. No report is in it.
    - uses: actions/cache@v5
      with:
        path: |
          ${{ runner.temp }}/bisectrix/cache/*
          !${{ runner.temp }}/bisectrix/cache/files
        key: bisectrix-${{ runner.arch }}-${{ github.run_id }}
        restore-keys: bisectrix-${{ runner.arch }}-
    - name: Triage the issue
      id: triage
      shell: bash
      env:
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_QUIET: ${{ inputs.quiet }}
      # The issue's text goes from the event's file to Python, and is never part of a command.
      run: |
        cd "$RUNNER_TEMP/bisectrix"
        export BISECTRIX_HOME=$PWD/home BISECTRIX_CACHE=$PWD/cache BISECTRIX_GITHUB_API=$GITHUB_API_URL
        export BISECTRIX_CACHE_BUDGET=${BISECTRIX_CACHE_BUDGET:-5G} BISECTRIX_MAX_SECONDS=${BISECTRIX_MAX_SECONDS:-3600}
        # The log quotes what scripts print, which the runner must not take for its commands.
        resume=$(head -c 16 /dev/urandom | sha256sum | cut -c 1-32)
        echo "::stop-commands::$resume" && trap 'echo "::$resume::"' EXIT
        venv/bin/python -m bisectrix.cli.action 2>&1 > comment.md | cat
    - uses: actions/upload-artifact@v7
      with:
        name: bisectrix-comment
        path: ${{ runner.temp }}/bisectrix/comment.md
        retention-days: 1
        overwrite: true
