# test/node assembles an image from the last stage's COPY, ENV, USER and ENTRYPOINT lines, so keep each on one line.
FROM golang:1.25 AS kustomize
# Built from source, so that Go's checksum database vouches for it on every architecture.
RUN CGO_ENABLED=0 go install -trimpath sigs.k8s.io/kustomize/kustomize/v5@v5.8.1

FROM node:24-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run prepare

FROM node:24-slim
COPY --from=kustomize /go/bin/kustomize /usr/local/bin/kustomize
COPY --from=build /src/package.json /opt/slipway/package.json
COPY --from=build /src/LICENSE /opt/slipway/LICENSE
COPY --from=build /src/dist /opt/slipway/dist
COPY --from=build /src/charts /opt/slipway/charts
# The root file system can be read-only: only /tmp is written.
ENV HOME=/tmp
USER 65532:65532
ENTRYPOINT ["node", "/opt/slipway/dist/slipway.js"]
