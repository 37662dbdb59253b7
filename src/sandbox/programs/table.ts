// The programs that the sandbox and the tests run. To add one, add a row to PROGRAMS.

/** One file of a project's own release. */
export interface Download {
  readonly url: string;
  /** Holds the SHA-256 of `url`: alone, or in the format of `sha256sum`. */
  readonly checksumUrl: string;
  readonly program: string;
  /** The program's path in the download, if that is a gzipped tar. */
  readonly member?: string;
}

export interface Package {
  /** Its name on conda-forge. */
  readonly name: string;
  /** The version that is installed. */
  readonly version: string;
  /** A program on PATH is used if its `major.minor` lies between these, both included. */
  readonly usable: readonly [string, string];
  /** Other conda-forge packages to install with it. */
  readonly alongside?: readonly string[];
  /** Its release for Linux on `amd64` or `arm64`. */
  readonly downloads?: (arch: string) => Download[];
}

export interface Program {
  readonly package: Package;
  /** Arguments that make it print its version. Default `--version`. */
  readonly versionArgs?: readonly string[];
}

function kubernetes(name: string, programs: readonly string[]): Package {
  const version = "1.34.3";
  const downloads = (arch: string): Download[] =>
    programs.map((program) => {
      const url = `https://dl.k8s.io/release/v${version}/bin/linux/${arch}/${program}`;
      return { program, url, checksumUrl: `${url}.sha256` };
    });
  return { name, version, usable: ["1.32", "1.35"], downloads };
}

const servers = kubernetes("kubernetes-server", ["kube-apiserver", "kube-controller-manager", "kube-scheduler"]);

const etcd: Package = {
  name: "etcd",
  version: "3.4.16",
  usable: ["3.4", "3.6"],
  downloads(arch): Download[] {
    // 3.4 refuses to start on arm64.
    const release = "https://github.com/etcd-io/etcd/releases/download/v3.5.21";
    const folder = `etcd-v3.5.21-linux-${arch}`;
    const [url, checksumUrl] = [`${release}/${folder}.tar.gz`, `${release}/SHA256SUMS`];
    return [{ program: "etcd", url, checksumUrl, member: `${folder}/etcd` }];
  },
};

export const PROGRAMS = {
  etcd: { package: etcd },
  "kube-apiserver": { package: servers },
  "kube-controller-manager": { package: servers },
  "kube-scheduler": { package: servers },
  kubectl: { package: kubernetes("kubernetes-client", ["kubectl"]), versionArgs: ["version", "--client"] },
  kubelet: { package: kubernetes("kubernetes-node", ["kubelet"]) },
  helm: {
    package: { name: "kubernetes-helm", version: "4.2", usable: ["3.14", "4.9"] },
    versionArgs: ["version", "--short"],
  },
  ray: { package: { name: "ray-default", version: "2.54.0", usable: ["2.52", "2.60"], alongside: ["python=3.11"] } },
  kustomize: { package: { name: "kustomize", version: "5.8.1", usable: ["5.0", "5.8"] }, versionArgs: ["version"] },
} satisfies Record<string, Program>;

export type ProgramName = keyof typeof PROGRAMS;
