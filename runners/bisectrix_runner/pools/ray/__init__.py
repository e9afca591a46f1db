"""The pool of many machines.

    service:  RayPool -> RemoteExecutor -> ServiceDriver (in the node's process)
                                             | Ray
    runner:   Executor <- Agent <- RunnerActor

Ray lists the nodes, checks the token, carries the actor's calls and fails them when a node dies.
It also ends any process that loses its cluster. So the service and the agent never load it: each
starts a child process for its node, talks to that over a Unix socket, and restarts it if it ends.

The queue and the placement are ours. Ray has no fair shares (ray-project/ray#63790), its labels
cannot follow a runner's environments and GPU health, and one machine needs the same queue.
"""
