on: {issues: {types: [labeled, edited]}}
jobs:
  triage:
    if: github.event.label.name == 'bisect' || github.event.changes && contains(github.event.issue.labels.*.name, 'bisect')
    concurrency: {group: "bisectrix-${{ github.event.issue.number }}", cancel-in-progress: true}
    runs-on: ubuntu-latest
    permissions: {}
    steps: [uses: OWNER/bisectrix@main]
  comment:
    needs: triage
    runs-on: ubuntu-latest
    permissions: {issues: write}
    steps: [uses: OWNER/bisectrix/action/post@main]
