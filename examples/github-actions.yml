# Rehearses each pull request. On a merge, and once a day, it applies the campaign.
# Copy it to .github/workflows/ in a repository that has a campaign.toml, with its job in job/, and set:
#   the secret     UPMASS_TOKEN
#   the variables  UPMASS_SOURCE (what pip installs upmass from: its git URL with a commit, or its wheel),
#                  UPMASS_DOWNLINK, UPMASS_STORE, AWS_ROLE and AWS_REGION
# If the job has a [capture], add `--capture FILE` to both rehearsals.
# If the job runs nvcc or make, add `upmass install-cuda` to both Install steps.
# docs/guides/team.md has the role's policy. Nothing is kept between runs of the workflow: the store has it all.
name: mission

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 5 * * *"

permissions:
  contents: read

env:
  UPMASS_SOURCE: ${{ vars.UPMASS_SOURCE }}

jobs:
  # It has no token and no AWS role, so a pull request can book nothing.
  rehearse:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Allow the user namespaces that bubblewrap needs, which AppArmor withholds
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install
        run: |
          pip install "$UPMASS_SOURCE"
          upmass install-python36
      - name: Rehearse
        run: mkdir -p reports && upmass rehearse job --junit reports/rehearsal.xml --html reports/rehearsal.html
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: rehearsal
          path: reports/

  deploy:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    # The store keeps two commands from booking twice. This keeps an older commit from replacing a newer one.
    concurrency: deploy
    permissions:
      contents: read
      id-token: write
    env:
      UPMASS_DOWNLINK: ${{ vars.UPMASS_DOWNLINK }}
      UPMASS_STORE: ${{ vars.UPMASS_STORE }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Allow the user namespaces that bubblewrap needs, which AppArmor withholds
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install
        run: |
          pip install "$UPMASS_SOURCE"
          upmass install-python36
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Rehearse what was merged
        run: mkdir -p reports && upmass rehearse job --junit reports/rehearsal.xml
      - name: Make the booked windows match the campaign
        run: upmass apply campaign.toml --yes
        env:
          UPMASS_TOKEN: ${{ secrets.UPMASS_TOKEN }}
      # It stays red for 7 days, or until someone with the same store types the `upmass acknowledge` that it prints.
      - name: Fail if a run has failed or is overdue
        if: ${{ !cancelled() }}
        run: upmass wait --all --timeout 0 || [ $? = 4 ] # 4 says that some runs have yet to fly
      - name: Chart the mission so far
        if: ${{ !cancelled() }}
        run: upmass history --html reports/history.html
      - uses: actions/upload-artifact@v7
        if: always()
        with:
          name: mission
          path: reports/
