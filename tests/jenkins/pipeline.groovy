// Executes a Jenkinsfile once for each scenario, with stand-ins for Jenkins's steps.
// `sh` starts a real shell. Anything that has no stand-in here is an error.
// Usage: groovy pipeline.groovy JENKINSFILE SCENARIOS.json RESULTS.json
import groovy.json.JsonOutput
import groovy.json.JsonSlurper
import org.codehaus.groovy.control.CompilerConfiguration

class StepFailed extends Exception { StepFailed(String message) { super(message) } }

class Aborted extends Exception {}

class AgentLost extends Exception {}

abstract class Pipeline extends Script {
    static final RESULTS = ['SUCCESS', 'UNSTABLE', 'FAILURE', 'ABORTED']
    Map scenario
    Map params = [:]
    Map env = [:]
    Map currentBuild = [result: 'SUCCESS']
    Map seen = [labels: [], messages: []]
    File folder

    String scm = 'scm'

    Map checkout(String scm) { [GIT_BRANCH: 'origin/main'] }

    void stage(String name, Closure body) { body() }

    void parallel(Map branches) { branches.each { name, body -> assert name instanceof String; guarded(body) } }

    void node(String label, Closure body) { seen.labels << label; body() }

    void withEnv(List variables, Closure body) {
        Map before = env.clone()
        variables.each { String line -> line.split('=', 2).with { env[it[0]] = it[1] ?: null } }
        try { body() } finally { env = before }
    }

    void retry(Map options, Closure body) {
        assert 'agent' in options.conditions
        for (int left = options.count - 1; ; left--) {
            try { body(); return } catch (AgentLost lost) { if (!left) throw new StepFailed('agent lost') }
        }
    }

    String agent() { 'agent' }

    String nonresumable() { 'nonresumable' }

    void properties(List given) { given.each { seen.putAll(it) } }

    Map parameters(List given) { [parameters: given.collectEntries { [it.name, it.defaultValue] }] }

    Map pipelineTriggers(List given) { [triggers: given] }

    String cron(String spec) { "cron ${spec}" }

    String pollSCM(String spec) { "poll ${spec}" }

    Map logRotator(Map options) { options }

    Map buildDiscarder(Map options) { options }

    Map string(Map options) { options }

    void guarded(Closure body) {
        try {
            body()
        } catch (StepFailed failure) {
            seen.messages << failure.message
            worsen('FAILURE')
        } catch (Aborted ignored) {
            worsen('ABORTED')
        }
    }

    void worsen(String result) { currentBuild.result = [currentBuild.result, result].max { RESULTS.indexOf(it) } }

    def sh(given) {
        Map step = given instanceof Map ? given : [script: given]
        assert step.script instanceof String : "Groovy put values into a script: ${step.script}"
        def builder = new ProcessBuilder('sh', '-e', '-c', step.script).directory(folder)
        builder.redirectError(ProcessBuilder.Redirect.INHERIT).environment().clear()
        env.each { name, value -> if (value) builder.environment()[name] = value.toString() }
        def process = builder.start()
        String output = process.inputStream.text
        int code = process.waitFor()
        if (scenario.abort && step.script.contains(scenario.abort)) throw new Aborted()
        if (code == scenario.lose_agent_at) { scenario.lose_agent_at = -1; throw new AgentLost() }
        if (step.returnStatus) return code
        if (code) throw new StepFailed("script returned exit code ${code}")
        step.returnStdout ? output : null
    }

    void error(message) { throw new StepFailed(message.toString()) }

    void unstable(message) { seen.messages << message; worsen('UNSTABLE') }

    void catchError(Map options, Closure body) {
        try {
            body()
        } catch (StepFailed failure) {
            seen.messages << failure.message
            worsen(options.buildResult ?: 'FAILURE')
        } catch (Aborted abort) {
            if (options.catchInterruptions == false) throw abort
            worsen('ABORTED')
        }
    }

    void dir(String name, Closure body) {
        File before = folder
        folder = new File(folder, name)
        try { body() } finally { folder = before }
    }

    void deleteDir() { folder.deleteDir() }

    Map usernamePassword(Map options) { options }

    Map gitUsernamePassword(Map options) { options + [usernameVariable: 'GIT_USERNAME', passwordVariable: 'GIT_PASSWORD'] }

    void withCredentials(List bindings, Closure body) {
        if (bindings && scenario.no_credential) throw new StepFailed('Could not find credentials entry')
        withEnv(bindings.collect { "${it.passwordVariable ?: it.variable}=${it.credentialsId}-secret" as String }, body)
    }

    void published(String name, String pattern, boolean mayLack) {
        List files = []
        new File(scenario.workspace).eachFileRecurse(groovy.io.FileType.FILES) { files << it.path - "${scenario.workspace}/" }
        files = files.findAll { it == pattern || (pattern.endsWith('/**') && it.startsWith(pattern - '**')) }
        if (!files && !mayLack) throw new StepFailed("${name} found nothing")
        seen[name] = (seen[name] ?: []) + files.sort()
    }

    void archiveArtifacts(Map options) {
        published('archived', options.artifacts, options.allowEmptyArchive ?: false)
    }

    void junit(Map options) {
        published('junit', options.testResults, options.allowEmptyResults ?: false)
        if (new File(folder, options.testResults).with { it.exists() && it.text =~ '<(failure|error)[ >]' }) worsen('UNSTABLE')
    }
}

def loader = new GroovyClassLoader(getClass().classLoader, new CompilerConfiguration(scriptBaseClass: 'Pipeline'))
Class jenkinsfile = loader.parseClass(new File(args[0]).text, 'Jenkinsfile.groovy')
def results = new JsonSlurper().parse(new File(args[1])).collectEntries { scenario ->
    Pipeline build = jenkinsfile.newInstance()
    build.setScenario(scenario) // assignment would go to the script's variables
    build.env.putAll(scenario.env)
    build.setFolder(new File(scenario.workspace))
    build.params.putAll(scenario.params)
    build.currentBuild.putAll(getBuildCauses: { scenario.scheduled ? [it] : [] }, upstreamBuilds: scenario.upstream ?: [])
    build.guarded { build.run() }
    [scenario.name, build.seen + build.currentBuild.subMap('result', 'description')]
}
new File(args[2]).text = JsonOutput.toJson(results)
