// Validates a JAX stack. Leave this file as it is: a site's choices are under [jenkins] in harness.toml.
// Scripts are in single quotes, so that parameters and branch names reach the shell only as data.

// Only the jobs of a multibranch project have a BRANCH_NAME, and those run pull requests.
boolean trusted = !env.BRANCH_NAME
Map purposes = [
    TIER: 'A tier or suite, or upgrade.',
    STACKS: 'Stacks in harness.toml, in place of jenkins.stacks.',
    BACKEND: 'In place of jenkins.backends.',
    SITE: 'A cluster in harness.toml, in place of jenkins.site.',
    NEW_STACK: 'For upgrade: the candidate.',
    OLD_STACK: 'For upgrade: the stack in use, or empty for the last good run.',
    TARGETS: 'For upgrade: what to run, in place of weekly.',
    BISECT: 'GOOD..BAD TARGET: find the first bad commit, and run no tier.',
    ACCEPT: 'The number of a build: make its runs the baseline, and run no tier.',
    REASON: 'For ACCEPT: why the change is right.',
]
List names = purposes.keySet() as List
List given = names.collect { it + '=' + (params[it] ?: '') }
boolean scheduled = !currentBuild.getBuildCauses('hudson.triggers.TimerTrigger$TimerTriggerCause').isEmpty()
List entries = []
List verdicts = []

currentBuild.description = 'no verdict'
if (currentBuild.upstreamBuilds.any { it.fullProjectName.contains('/pull-requests/') }) {
    error('A pull request may not start another build.')
}
stage('Plan') {
    node(trusted ? 'jax' : 'jax-pull-requests') {
        withEnv(given + ['GIT_BRANCH=' + checkout(scm).GIT_BRANCH, 'SCHEDULED=' + (scheduled ? '1' : '')]) {
            // A line for each run, with its variables.
            entries = sh(script: 'harness jenkins step plan', returnStdout: true).readLines().collect { it.tokenize('\t') }
        }
    }
}
if (trusted) {
    withEnv(entries[0]) {
        properties([
            parameters(names.collect { string(name: it, defaultValue: it == 'TIER' ? 'preci' : '', description: purposes[it], trim: true) }),
            pipelineTriggers([cron(env.SCHEDULE ?: ''), pollSCM('H/15 * * * *')]),
            buildDiscarder(logRotator(daysToKeepStr: '90')),
        ])
    }
}
parallel(entries.collectEntries { entry ->
    [entry[0] - 'TITLE=', {
        withEnv(given + entry) {
            // After a lost agent, the step resumes the run that was begun.
            retry(count: 3, conditions: [agent(), nonresumable()]) {
                node(trusted ? env.AGENT : 'jax-pull-requests') {
                    checkout(scm)
                    try {
                        verdicts.add(env.TITLE + ': ' + validate(trusted))
                        currentBuild.description = verdicts.join('; ')
                    } finally {
                        publish()
                    }
                }
            }
        }
    }]
})

String validate(boolean trusted) {
    // The harness keeps to its own limits. Jenkins's time-out would lose the tickets.
    int code = sh(script: 'timeout -k 10m 36h harness jenkins step run', returnStatus: true)
    String verdict = [0: 'pass', 1: 'fail', 3: 'undecided', 124: 'out of time'][code] ?: "no verdict (exit ${code})"
    if (code == 3 || code == 124) {
        unstable('The run is undecided. The report says why.')
    } else if (code != 0) {
        catchError(buildResult: 'FAILURE', stageResult: 'FAILURE') { error("${env.TITLE}: ${verdict}") }
    }
    if (trusted && env.DELIVERY && code in [0, 1, 3, 124]) {
        verdict += deliver() ? '' : "; ${env.DELIVERY} failed"
    }
    return verdict
}

// Files the tickets, or pushes an accepted baseline. Nothing else ever sees a credential.
boolean deliver() {
    Map bindings = [
        user: usernamePassword(credentialsId: env.LOGIN, usernameVariable: 'JIRA_USER', passwordVariable: 'JIRA_TOKEN'),
        token: string(credentialsId: env.LOGIN, variable: 'JIRA_TOKEN'),
        git: gitUsernamePassword(credentialsId: env.LOGIN),
    ]
    boolean done = false
    catchError(buildResult: 'UNSTABLE', stageResult: 'FAILURE', catchInterruptions: false) {
        withCredentials(env.LOGIN ? [bindings[env.LOGIN_KIND]] : []) {
            sh 'timeout 30m harness jenkins step deliver'
        }
        done = true
    }
    return done
}

void publish() {
    dir('harness-report') { deleteDir() }
    if (sh(script: 'harness jenkins step collect', returnStatus: true) != 0) {
        unstable('The report could not be collected.')
    }
    archiveArtifacts(artifacts: 'harness-report/**', allowEmptyArchive: true)
    junit(testResults: env.REPORT + '/junit.xml', allowEmptyResults: true)
}
