{# The multibranch project for pull requests. definitions.py adds the values from harness.toml.

On GitHub, strategy 1 builds a pull request merged with its target, and TrustNobody takes the
target's Jenkinsfile for one from a fork. XStream doubles underscores in tags, but not in attributes.
-#}
<org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject>
  <description>PreCI on each pull request's build. Made by harness jenkins setup.</description>
  <properties/>
  <orphanedItemStrategy class="com.cloudbees.hudson.plugins.folder.computed.DefaultOrphanedItemStrategy">
    <pruneDeadBranches>true</pruneDeadBranches><daysToKeep>14</daysToKeep><numToKeep>-1</numToKeep>
  </orphanedItemStrategy>
  <triggers><com.cloudbees.hudson.plugins.folder.computed.PeriodicFolderTrigger>
    <spec>H/5 * * * *</spec><interval>900000</interval>
  </com.cloudbees.hudson.plugins.folder.computed.PeriodicFolderTrigger></triggers>
  <sources class="jenkins.branch.MultiBranchProject$BranchSourceList">
    <data><jenkins.branch.BranchSource>
      {%- if github %}
      <source class="org.jenkinsci.plugins.github_branch_source.GitHubSCMSource">
        <id>jax-harness</id>
        <traits>
          <org.jenkinsci.plugins.github__branch__source.OriginPullRequestDiscoveryTrait>
            <strategyId>1</strategyId>
          </org.jenkinsci.plugins.github__branch__source.OriginPullRequestDiscoveryTrait>
          <org.jenkinsci.plugins.github__branch__source.ForkPullRequestDiscoveryTrait>
            <strategyId>1</strategyId>
            <trust class="org.jenkinsci.plugins.github_branch_source.ForkPullRequestDiscoveryTrait$TrustNobody"/>
          </org.jenkinsci.plugins.github__branch__source.ForkPullRequestDiscoveryTrait>
        </traits>
      </source>
      {%- else %}
      <source class="jenkins.plugins.git.GitSCMSource">
        <id>jax-harness</id>
        <traits>
          <jenkins.plugins.git.traits.DiscoverOtherRefsTrait>
            <nameMapping>PR-@{1}</nameMapping>
          </jenkins.plugins.git.traits.DiscoverOtherRefsTrait>
        </traits>
      </source>
      {%- endif %}
    </jenkins.branch.BranchSource></data>
    <owner class="org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject" reference="../.."/>
  </sources>
  <factory class="org.jenkinsci.plugins.workflow.multibranch.WorkflowBranchProjectFactory"><owner class="org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject" reference="../.."/></factory>
</org.jenkinsci.plugins.workflow.multibranch.WorkflowMultiBranchProject>
