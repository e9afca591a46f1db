name: Post Bisectrix's answer
description: >-
  Creates or edits the issue's one comment. It installs nothing, restores no cache and runs nothing
  from the issue, so its job is the only one that needs `issues: write`.
inputs:
  token:
    description: A token that may write to the issue.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - uses: actions/download-artifact@v8
      with:
        name: bisectrix-comment
        path: ${{ runner.temp }}/bisectrix-comment
    - name: Post the comment
      shell: bash
      env:
        INPUT_TOKEN: ${{ inputs.token }}
      run: python3 -I "$GITHUB_ACTION_PATH/post.py" "$RUNNER_TEMP/bisectrix-comment/comment.md"
