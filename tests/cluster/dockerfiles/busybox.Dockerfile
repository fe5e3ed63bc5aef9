# The tests' workloads. It also stands in for `pause`, in each pod's sandbox and in placeholders, so it is not root.
FROM scratch
COPY . /
RUN ["/bin/busybox", "--install", "-s", "/bin"]
ENV PATH=/bin
USER 65535:65535
CMD ["sleep", "infinity"]
